#include "random_chip.hpp"

#include <algorithm>
#include <cmath>

#include "chip/chip_file.hpp"
#include "chip/keys.hpp"
#include "dice.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::test {
namespace {

/// Within the key's own range, evenly over its orders of magnitude.
std::string any_value(const arch::Key& key, Dice& dice) {
  const auto word = [&] { return key.words[dice.between(0, std::ssize(key.words) - 1)]; };
  if (key.name == "core.matrix.types") {
    std::string types = word();
    while (!dice.one_in(3)) types += "," + word();
    return types;
  }
  if (!key.words.empty()) return word();
  if (dice.one_in(5)) return arch::format_quantity(dice.among({key.least, key.most}), key.unit);
  const bool is_whole = arch::is_whole(key.unit);
  const double least = std::max(key.least, is_whole ? 1 : key.most / 1e6);
  const double share = static_cast<double>(dice.between(0, 1000)) / 1000;
  double value = least * std::pow(key.most / least, share);
  if (is_whole) {
    // Many keys must be powers of two, or multiples of one.
    const double step =
        std::exp2(std::max(0.0, std::floor(std::log2(value)) - dice.among({0, 0, 3, 40})));
    value = std::round(value / step) * step;
  }
  return arch::format_quantity(std::clamp(value, key.least, key.most), key.unit);
}

}  // namespace

Chip random_chip(uint32_t seed) {
  Dice dice(~seed);
  if (dice.one_in(5)) return Chip::load(dice.among({"tiny", "edge", "server"}));
  // Many cores behind a slow DRAM, and no shared SRAM, make the mapper multicast.
  if (dice.one_in(6)) {
    return Chip::load("tiny").replace({{"core.count", dice.among({"6", "10", "12", "20"})},
                                       {"core.queue_depth", dice.among({"1", "8"})},
                                       {"core.matrix.rows", "4"},
                                       {"core.matrix.columns", "2"},
                                       {"core.accumulators.size", dice.among({"256 B", "8 KiB"})},
                                       {"core.scratchpad.size", dice.among({"4 KiB", "64 KiB"})},
                                       {"dram.channel_bandwidth", "20 MB/s"},
                                       {"network.topology", "mesh"}});
  }
  return Chip::load("tiny").replace(
      {{"core.count", dice.among({"1", "2", "3", "4", "7"})},
       {"core.queue_depth", dice.among({"1", "2", "8"})},
       {"core.instruction_buffer", dice.among({"4 KiB", "16 KiB"})},
       {"core.requests_in_flight", dice.among({"1", "16"})},
       {"core.matrix.count", dice.among({"1", "1", "2"})},
       {"core.matrix.rows", dice.among({"1", "4", "5", "16"})},
       {"core.matrix.columns", dice.among({"1", "3", "8", "16"})},
       {"core.matrix.types",
        dice.among({"fp32, bf16, fp16, int8", "fp32, int8", "bf16", "fp32, bf16, fp8"})},
       {"core.vector.lanes", dice.among({"1", "4", "16", "64"})},
       {"core.accumulators.size", dice.among({"256 B", "1 KiB", "8 KiB"})},
       {"core.scratchpad.size", dice.among({"4 KiB", "4 KiB", "16 KiB", "64 KiB"})},
       {"dram.channel_bandwidth", dice.among({"25.6 GB/s", "200 MB/s"})},
       {"shared_sram.size", dice.among({"0", "1 KiB", "8 KiB", "1 MiB"})},
       {"network.topology", dice.among({"crossbar", "mesh"})},
       {"network.columns", dice.among({"0", "0", "1", "3"})}});
}

Chip any_chip(uint32_t seed) {
  Dice dice(~seed);
  std::vector<const arch::Key*> keys;
  for (const arch::Key& key : arch::chip_keys()) {
    if (key.name != "name" && key.name != "dram.kind") keys.push_back(&key);
  }
  dice.shuffle(keys);
  keys.insert(keys.begin(), &arch::find_key("dram.kind"));  // it sets others
  // Last, or dram.refresh_time could hide a value that replace() would keep.
  std::iter_swap(std::ranges::find(keys, &arch::find_key("dram.bank_refresh_time")), keys.rbegin());
  const std::string base = dice.among({"tiny", "server"});
  arch::Description chip = arch::read_chip(base);
  Chip::Settings settings;
  for (const arch::Key* key : keys) {
    for (int tries = 0; tries < 3 && !settings.contains(std::string(key->name)); ++tries) {
      const arch::Setting setting{std::string(key->name), any_value(*key, dice)};
      arch::Description changed = chip;
      changed.apply(std::vector{setting});
      try {
        changed.validate();
      } catch (const Error&) {
        continue;  // it does not suit the other keys
      }
      chip = std::move(changed);
      settings[setting.key] = setting.value;
    }
  }
  return Chip::load(base).replace(settings);
}

}  // namespace tilery::test
