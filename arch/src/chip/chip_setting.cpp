#include "tilery/arch/chip_setting.hpp"

#include "chip/description.hpp"
#include "chip/keys.hpp"

namespace tilery::arch {

ChipSetting ChipSetting::parse(std::string_view key, std::string_view value) {
  Description alone;
  alone.apply(std::vector<Setting>{{std::string(key), std::string(value)}});
  const Key& found = find_key(key);
  ChipSetting setting{std::string(found.name), found.get(alone.spec()), found.in_stamp};
  if (found.unit != Unit::count) setting.quantity = parse_quantity(setting.value, found.unit);
  return setting;
}

std::map<std::string, std::string> chip_key_units() {
  std::map<std::string, std::string> units;
  for (const Key& key : chip_keys()) {
    if (key.unit != Unit::count) units.emplace(key.name, base_unit(key.unit));
  }
  return units;
}

}  // namespace tilery::arch
