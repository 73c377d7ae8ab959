#include "chip/description.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "chip/dram_kinds.hpp"
#include "chip/keys.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::arch {
namespace {

/// The simulator holds every core's memories in the host's.
constexpr int64_t kMaxCoreMemory = int64_t{8} << 30;

/// A request is one AXI4 burst.
constexpr int64_t kMaxBeats = 256;

constexpr int64_t kMinDram = 1 << 20;

/// Keys that set others come first, so that the rest of a layer can change those.
int precedence(const Setting& setting) {
  const std::string key = lower_case(setting.key);
  if (key == "dram.kind") return 0;
  return key == "dram.refresh_time" ? 1 : 2;
}

std::string size_text(int64_t bytes) {
  return format_quantity(static_cast<double>(bytes), Unit::bytes);
}

}  // namespace

Description::Description() {
  for (const Key& key : chip_keys()) {
    if (!key.fallback.empty()) apply(Setting{std::string(key.name), std::string(key.fallback)});
  }
}

void Description::apply(const std::vector<Setting>& layer) {
  std::vector<Setting> ordered = layer;
  std::ranges::stable_sort(ordered, {}, precedence);
  std::set<std::string> seen;
  for (const Setting& setting : ordered) {
    try {
      if (!seen.insert(lower_case(setting.key)).second) {
        throw Error(fmt::format("{} is set twice", setting.key));
      }
      apply(setting);
    } catch (const Error& error) {
      if (setting.origin.empty()) throw;
      throw Error(fmt::format("{}: {}", setting.origin, error.what()));
    }
  }
}

void Description::apply(const Setting& setting) {
  const Key& key = find_key(setting.key);
  const ChipSpec::Dram before = spec_.dram;
  try {
    key.set(spec_, setting.value);
  } catch (const Error& error) {
    throw Error(fmt::format("{} = '{}': {}", key.name, setting.value, error.what()));
  }
  origins_[std::string(key.name)] = setting.origin;
  // In version 1 that key was the time of either kind of refresh.
  if (spec_.dram.refresh_time != before.refresh_time) {
    spec_.dram.bank_refresh_time = spec_.dram.refresh_time;
    origins_["dram.bank_refresh_time"] = setting.origin;
  }
  if (spec_.dram.kind == before.kind) return;
  spec_.dram = *std::ranges::find(dram_kinds(), spec_.dram.kind, &ChipSpec::Dram::kind);
  spec_.dram.channels = before.channels;
  spec_.dram.capacity = before.capacity;
  for (const Key& other : chip_keys()) {
    if (other.is_set_by_dram_kind()) origins_[std::string(other.name)] = setting.origin;
  }
}

std::string Description::quote(const std::string& key) const {
  const std::string& origin = origins_.at(key);
  return fmt::format("{} = {}{}", key, find_key(key).get(spec_),
                     origin.empty() ? "" : " (" + origin + ")");
}

void Description::validate() const {
  for (const Key& key : chip_keys()) {
    if (!origins_.contains(std::string(key.name))) {
      throw Error(
          fmt::format("the chip '{}' does not set {}; set every key, or start from a preset with "
                      "base = \"edge\"",
                      spec_.name, key.name));
    }
  }
  const auto require = [&](bool holds, const std::string& key, const std::string& rule) {
    if (!holds) throw Error(fmt::format("impossible chip: {} must {}", quote(key), rule));
  };
  for (const char* key :
       {"core.instruction_buffer", "core.vector.lanes", "core.scratchpad.banks",
        "core.scratchpad.bank_width", "network.port_width", "network.request_size",
        "dram.burst_size", "dram.banks", "dram.bank_groups", "dram.row_size"}) {
    const auto value = static_cast<uint64_t>(*std::get<int64_t*>(find_key(key).in(spec_)));
    require(std::has_single_bit(value), key, "be a power of two");
  }
  const auto& core = spec_.core;
  const int64_t result_row = 4 * core.matrix.count * core.matrix.columns;
  const std::string arrays = fmt::format("{} {}x{} array{}", core.matrix.count, core.matrix.rows,
                                         core.matrix.columns, core.matrix.count == 1 ? "" : "s");
  require(core.accumulators.size >= 2 * result_row, "core.accumulators.size",
          fmt::format("hold two rows of results from {}: {}", arrays, size_text(2 * result_row)));
  if (spec_.has_matrix_type(Type::fp4)) {
    require(core.matrix.rows % 8 == 0, "core.matrix.rows",
            "be a multiple of 8 with fp4, so that a pass holds whole blocks");
    require(spec_.scratchpad_width() >= core.matrix.rows / 4, "core.scratchpad.banks",
            "bring a row's fp4 scales in a cycle: " + size_text(core.matrix.rows / 4));
  }
  require(core.accumulators.size % 4 == 0, "core.accumulators.size", "be a multiple of 4 B");
  require(core.scratchpad.size >= core.matrix.rows * result_row, "core.scratchpad.size",
          fmt::format("hold the fp32 weights of {}: {}", arrays,
                      size_text(core.matrix.rows * result_row)));
  require(core.scratchpad.size % spec_.scratchpad_width() == 0, "core.scratchpad.size",
          "be a multiple of banks x bank_width: " + size_text(spec_.scratchpad_width()));
  require(core.count * (core.scratchpad.size + core.accumulators.size) <= kMaxCoreMemory,
          "core.count",
          "keep the scratchpads and accumulators within " + size_text(kMaxCoreMemory) + " in all");

  const int64_t request = spec_.network.request_size;
  require(!spec_.has_dram() || (request >= spec_.dram.burst_size && request <= spec_.dram.row_size),
          "network.request_size",
          fmt::format("lie between {} and {}", quote("dram.burst_size"), quote("dram.row_size")));
  require(request <= kMaxBeats * spec_.network.port_width, "network.request_size",
          fmt::format("be at most {} times {}", kMaxBeats, quote("network.port_width")));
  require(spec_.shared_sram.size % request == 0, "shared_sram.size",
          "be a multiple of " + quote("network.request_size"));
  require(2 * spec_.dram.refresh_time <= spec_.dram.refresh_interval, "dram.refresh_time",
          "be at most half of " + quote("dram.refresh_interval"));
  require(2 * spec_.dram.bank_refresh_time <= spec_.dram.refresh_interval, "dram.bank_refresh_time",
          "be at most half of " + quote("dram.refresh_interval"));
  require(!spec_.has_dram() || spec_.dram.capacity >= kMinDram, "dram.capacity",
          fmt::format("be at least {}, unless dram.channels is 0", size_text(kMinDram)));
  require(spec_.has_dram() || spec_.shared_sram.size > 0, "shared_sram.size",
          "give tensors and code a place, as there is no DRAM: " + quote("dram.channels"));
}

}  // namespace tilery::arch
