#include "tilery/arch/chip.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "chip/chip_file.hpp"
#include "chip/dram_kinds.hpp"
#include "chip/keys.hpp"
#include "tilery/arch/chip_setting.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json json_value(const arch::Key& key, const arch::ChipSpec& chip) {
  return std::visit(
      []<class Member>(const Member* member) -> Json {
        if constexpr (std::is_same_v<Member, std::vector<arch::ElementType>>) {
          Json names = Json::array();
          for (const auto type : *member) names.push_back(arch::element_type_name(type));
          return names;
        } else {
          return *member;
        }
      },
      key.in(chip));
}

Json::json_pointer pointer_to(const arch::Key& key) {
  std::string pointer = fmt::format("/{}", key.name);
  std::ranges::replace(pointer, '.', '/');
  return Json::json_pointer(pointer);
}

template <class Member>
void read_value(const arch::Key& key, const Json& value, Member* member) {
  if constexpr (std::is_same_v<Member, std::vector<arch::ElementType>>) {
    for (const std::string& word : key.words) {
      if (std::ranges::count(value, Json(word)) > 0)
        member->push_back(present(arch::find_element_type(word)));
    }
    std::ranges::sort(*member);
  } else {
    // Counts are multiplied together, so they stay far below what sizes may reach.
    const uint64_t limit = key.most < 0x1p20 ? 1 << 20 : uint64_t{1} << 60;
    if (std::is_same_v<Member, int64_t> && (!value.is_number_unsigned() || value > limit)) {
      throw Error(fmt::format("the report's chip has {} for {}", dump(value), key.name));
    }
    *member = value.get<Member>();
  }
}

/// For a stored chip that is older than the key, as `Description` does for a file.
void fill_from_dram_kind(const arch::Key& key, arch::ChipSpec& chip) {
  const auto& kinds = arch::dram_kinds();
  const auto kind = std::ranges::find(kinds, chip.dram.kind, &arch::ChipSpec::Dram::kind);
  if (kind == kinds.end()) {
    throw Error(fmt::format("the report's chip has no {}, and no known dram.kind", key.name));
  }
  arch::ChipSpec standard{.dram = *kind};
  if (chip.dram.refresh_time != kind->refresh_time) {
    standard.dram.bank_refresh_time = chip.dram.refresh_time;
  }
  key.set(chip, key.get(standard));
}

/// The least that makes no more than `count` sections, each with an even and an odd line.
int64_t section_size(int64_t size, int64_t count, int64_t width) {
  const auto least = static_cast<uint64_t>(std::max(arch::ceil_div(size, count), 2 * width));
  return static_cast<int64_t>(std::bit_ceil(least));
}

}  // namespace

arch::ChipSetting arch::ChipSetting::parse(std::string_view key, std::string_view value) {
  Description alone;
  alone.apply(std::vector<Setting>{{std::string(key), std::string(value)}});
  const Key& found = find_key(key);
  ChipSetting setting{std::string(found.name), found.get(alone.spec()), found.in_stamp};
  if (found.unit != Unit::count) setting.quantity = parse_quantity(setting.value, found.unit);
  return setting;
}

std::map<std::string, std::string> arch::chip_key_units() {
  std::map<std::string, std::string> units;
  for (const Key& key : chip_keys()) {
    if (key.unit != Unit::count) units.emplace(key.name, base_unit(key.unit));
  }
  return units;
}

std::string arch::write_chip_json(const ChipSpec& chip) {
  Json json;
  for (const Key& key : chip_keys()) json[pointer_to(key)] = json_value(key, chip);
  for (const std::string& type : find_key("core.matrix.types").words) {
    json["peak_flops"][type] = chip.peak_flops(present(find_element_type(type)));
  }
  json["dram_bandwidth"] = chip.dram_bandwidth();
  return dump(json);
}

arch::ChipSpec arch::read_chip_json(const std::string& json) {
  try {
    const Json stored = Json::parse(json);
    ChipSpec chip;
    for (const Key& key : chip_keys()) {
      if (!key.fallback.empty() && !stored.contains(pointer_to(key))) {
        key.set(chip, key.fallback);
        continue;
      }
      if (key.is_set_by_dram_kind() && !stored.contains(pointer_to(key))) {
        fill_from_dram_kind(key, chip);
        continue;
      }
      const Json& value = stored.at(pointer_to(key));
      std::visit([&](auto* member) { read_value(key, value, member); }, key.member(chip));
    }
    return chip;
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the report's chip is not a whole description: {}", error.what()));
  }
}

bool arch::ChipSpec::has_matrix_type(int64_t type) const {
  return std::ranges::find(core.matrix.types, matrix_family(type)) != core.matrix.types.end();
}

double arch::ChipSpec::peak_flops(int64_t type) const {
  if (!has_matrix_type(type)) return 0;
  const auto columns = static_cast<double>(core.count * core.matrix.count * core.matrix.columns);
  return 2 * columns * static_cast<double>(pass_depth(*this, type) * values_per_element(type)) *
         clock / static_cast<double>(row_interval(type));
}

double arch::ChipSpec::shared_sram_bandwidth() const {
  const int64_t banks = shared_sram.banks * std::min(shared_sram.bank_width, network.request_size);
  return static_cast<double>(std::min(banks, core.count * network.port_width)) * clock;
}

int64_t arch::ChipSpec::accumulator_width() const {
  const int64_t sums = std::max(core.matrix.count * core.matrix.columns, core.vector.lanes);
  return 4 * static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(sums)));
}

int64_t arch::ChipSpec::scratchpad_section() const {
  return section_size(core.scratchpad.size, kMaxSections, scratchpad_width());
}

// They hold few tiles at a time, and more sections would make shallow macros.
int64_t arch::ChipSpec::accumulator_section() const {
  return section_size(core.accumulators.size, kMaxSections / 2, accumulator_width());
}

struct Chip::State {
  explicit State(arch::Description unchecked)
      : description(std::move(unchecked)), spec(description.spec()) {
    description.validate();
    if (!spec.has_dram()) spec.dram.capacity = 0;
  }
  arch::Description description;  ///< keeps the capacity, in case channels are added again
  arch::ChipSpec spec;
};

Chip::Chip(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Chip Chip::load(const std::string& name_or_path) {
  return Chip(std::make_shared<State>(arch::read_chip(name_or_path)));
}

Chip Chip::parse(const std::string& toml) {
  return Chip(std::make_shared<State>(arch::read_chip_text(toml)));
}

std::vector<std::string> Chip::presets() { return arch::preset_names(); }

Chip Chip::replace(const Settings& settings) const {
  std::vector<arch::Setting> layer;
  for (const auto& [key, value] : settings) layer.push_back({key, value});
  arch::Description description = state_->description;
  description.apply(layer);
  // A changed chip must not pass for the original in a report.
  constexpr std::string_view kSuffix = " (modified)";
  const bool changed = std::ranges::any_of(arch::chip_keys(), [&](const arch::Key& key) {
    return key.get(description.spec()) != key.get(state_->description.spec());
  });
  if (changed && description.spec().name == name() && !name().ends_with(kSuffix)) {
    description.apply(std::vector<arch::Setting>{{"name", name() + std::string(kSuffix)}});
  }
  return Chip(std::make_shared<State>(std::move(description)));
}

const std::string& Chip::name() const { return spec().name; }

const arch::ChipSpec& Chip::spec() const { return state_->spec; }

std::string Chip::to_toml() const {
  std::string text = fmt::format("format_version = {}\n", arch::kChipFormatVersion);
  for (const arch::Key& key : arch::chip_keys()) {
    // JSON spells strings, whole numbers and lists as TOML does.
    const Json value =
        key.unit == arch::Unit::count ? json_value(key, spec()) : Json(key.get(spec()));
    text += fmt::format("{} = {}\n", key.name, dump(value));
  }
  return text;
}

std::string Chip::to_json() const { return arch::write_chip_json(spec()); }

Chip::Settings Chip::stamp() const {
  Settings stamp;
  for (const arch::Key& key : arch::chip_keys()) {
    if (key.in_stamp) stamp[std::string(key.name)] = key.get(spec());
  }
  return stamp;
}

}  // namespace tilery
