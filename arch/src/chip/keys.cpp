#include "chip/keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "chip/dram_kinds.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::arch {
namespace {

constexpr double kKiB = 0x1p10;
constexpr double kMiB = 0x1p20;
constexpr double kGiB = 0x1p30;

std::vector<Key> make_keys() {
  using enum Unit;
  constexpr bool kStamp = true;
  constexpr bool kFree = false;
  std::vector<std::string> standards;
  for (const ChipSpec::Dram& dram : dram_kinds()) standards.push_back(dram.kind);
#define KEY(path) #path, [](ChipSpec& chip) -> Key::Member { return &chip.path; }
  // clang-format off
  return {
    {KEY(name), count, 0, 0, kFree, "Shown in reports. A file's own name by default."},
    {KEY(clock), hertz, 1e6, 10e9, kFree, "Of the cores, the network and the shared SRAM."},
    {KEY(launch_latency), seconds, 0, 1e-2, kFree, "From the command processor taking a launch to the cores fetching."},
    {KEY(process.node), metres, 1e-9, 180e-9, kFree, "Recorded in reports; it changes no timing."},
    {KEY(core.count), count, 1, 1024, kStamp, "Cores."},
    {KEY(core.queue_depth), count, 1, 256, kFree, "Instructions that can wait at each engine."},
    {KEY(core.instruction_buffer), bytes, 4 * kKiB, kMiB, kStamp, "Holds the running loop and the words fetched ahead. A longer loop is fetched in every iteration. A power of two."},
    {KEY(core.requests_in_flight), count, 1, 4096, kFree, "For the load engine, and as many for the store engine."},
    {KEY(core.matrix.count), count, 1, 16, kStamp, "Arrays in a core. They cover different columns, or else different rows of a narrow product."},
    {KEY(core.matrix.rows), count, 1, 1024, kStamp, "Of each array: the depth of one pass."},
    {KEY(core.matrix.columns), count, 1, 1024, kStamp, "Of each array."},
    {KEY(core.matrix.types), count, 0, 0, kStamp, "What the arrays multiply. `fp8` is both E4M3 and E5M2, and `fp4` both MXFP4 and NVFP4; those are otherwise widened. `fp4` needs a multiple of 8 rows. Products of other types run on the vector engine.", {"fp32", "bf16", "fp16", "int8", "fp8", "fp4"}},
    {KEY(core.vector.lanes), count, 1, 8192, kStamp, "32-bit lanes. A power of two."},
    {KEY(core.accumulators.size), bytes, 256, 64 * kMiB, kStamp, "At least two rows of the arrays' results."},
    {KEY(core.scratchpad.size), bytes, 4 * kKiB, 128 * kMiB, kStamp, "At least the arrays' weights in fp32, and a multiple of `banks` x `bank_width`."},
    {KEY(core.scratchpad.banks), count, 1, 1024, kFree, "A port reaches all of them in a cycle, in one section of the scratchpad. A power of two."},
    {KEY(core.scratchpad.bank_width), bytes_per_cycle, 4, 1024, kFree, "A power of two."},
    {KEY(shared_sram.size), bytes, 0, 16 * kGiB, kStamp, "0 for none. A multiple of `network.request_size`."},
    {KEY(shared_sram.banks), count, 1, 1024, kFree, "Each serves one request at a time."},
    {KEY(shared_sram.bank_width), bytes_per_cycle, 4, 4096, kFree, "Of each bank."},
    {KEY(shared_sram.latency), cycles, 1, 1000, kFree, "Of a bank."},
    {KEY(shared_sram.reserved), bytes, 0, 16 * kGiB, kFree, "Left to intermediates. Weights stay between launches only in the rest.", {}, "0 B"},
    {KEY(network.topology), count, 0, 0, kFree, "Of the network on chip (NoC).", {"crossbar", "mesh"}, "crossbar"},
    {KEY(network.columns), count, 0, 1024, kFree, "Cores in each row of a mesh, if there are so many. 0 makes it nearly square.", {}, "0"},
    {KEY(network.port_width), bytes_per_cycle, 4, 4096, kFree, "Of each core and of each link of a mesh, each way. A power of two."},
    {KEY(network.latency), cycles, 1, 10000, kFree, "One way. A mesh adds its hops to it."},
    {KEY(network.hop_latency), cycles, 1, 100, kFree, "Of one router and link of a mesh.", {}, "2 cycles"},
    {KEY(network.request_size), bytes, 64, 4096, kFree, "The largest request, and the interleave of DRAM channels and SRAM banks. A power of two from `dram.burst_size` to `dram.row_size`, and at most 256 x `network.port_width`."},
    {KEY(dram.kind), count, 0, 0, kFree, "Sets every key below `dram.capacity`.", standards},
    {KEY(dram.channels), count, 0, 1024, kFree, "Independent channels; for HBM, pseudo-channels. 0 for a chip with SRAM alone."},
    {KEY(dram.capacity), bytes, 0, 1024 * kGiB, kFree, "Of all channels together: at least 1 MiB. Without channels it is taken as 0."},
    {KEY(dram.channel_bandwidth), bytes_per_second, 1e6, 1e12, kFree, "At one channel's pins."},
    {KEY(dram.burst_size), bytes, 8, 256, kFree, "The least that crosses the pins. A power of two."},
    {KEY(dram.banks), count, 1, 256, kFree, "In each channel. A power of two."},
    {KEY(dram.row_size), bytes, 256, 64 * kKiB, kFree, "Of each bank. A power of two."},
    {KEY(dram.read_latency), seconds, 0, 1e-5, kFree, "CL."},
    {KEY(dram.activate_time), seconds, 0, 1e-5, kFree, "tRCD."},
    {KEY(dram.precharge_time), seconds, 0, 1e-5, kFree, "tRP."},
    {KEY(dram.row_active_time), seconds, 0, 1e-5, kFree, "tRAS."},
    {KEY(dram.turnaround_time), seconds, 0, 1e-5, kFree, "The least that the pins idle between a read and a write, either way."},
    {KEY(dram.refresh), count, 0, 0, kFree, "Whether a refresh stops a whole channel or one bank.", {"all-bank", "per-bank", "none"}},
    {KEY(dram.refresh_interval), seconds, 1e-7, 1e-3, kFree, "tREFI: every bank is refreshed once in this time."},
    {KEY(dram.refresh_time), seconds, 0, 1e-5, kFree, "tRFC, of all banks together. At most half the interval. Changing it sets the next key too."},
    {KEY(dram.bank_refresh_time), seconds, 0, 1e-5, kFree, "tRFCpb, of one bank alone. At most half the interval."},
    {KEY(dram.bank_groups), count, 1, 256, kFree, "In each channel; 1 for none. A power of two."},
    {KEY(dram.group_read_gap), count, 1, 64, kFree, "tCCD_L, in bursts: a bank group reads one burst in so many."},
    {KEY(dram.group_write_gap), count, 1, 64, kFree, "The same for writes."},
    {KEY(dram.activate_gap), seconds, 0, 1e-5, kFree, "tRRD."},
    {KEY(dram.activate_window), seconds, 0, 1e-5, kFree, "tFAW."},
    {KEY(dram.read_recovery_time), seconds, 0, 1e-5, kFree, "tRTP."},
    {KEY(dram.write_recovery_time), seconds, 0, 1e-5, kFree, "tWR."},
    {KEY(dram.write_to_read_time), seconds, 0, 1e-5, kFree, "tWTR."},
    {KEY(dram.read_queue_time), seconds, 0, 1e-5, kFree, "The depth of a controller's read queue, as the pins' time for its bursts. At most 4,096 bursts count."},
    {KEY(dram.write_queue_time), seconds, 0, 1e-5, kFree, "The same for writes, which drain when it is three quarters full."},
    {KEY(host_link.bandwidth), bytes_per_second, 1e6, 1e13, kFree, "Each way."},
    {KEY(host_link.latency), seconds, 0, 1e-2, kFree, "One way."},
    {KEY(links.count), count, 0, 16, kFree, "Links to other chips."},
    {KEY(links.bandwidth), bytes_per_second, 1e6, 1e13, kFree, "Of each link, each way."},
    {KEY(links.latency), seconds, 0, 1e-2, kFree, "One way, from a chip to its neighbour. A cable to or from a switch takes half of it."},
    {KEY(links.topology), count, 0, 0, kFree, "How the chips are [wired](interconnect.md#topologies).", {"ring", "torus", "switch"}, "ring"},
    {KEY(links.packet_overhead), bytes, 0, 256, kFree, "The header that each request and each signal takes on a link.", {}, "16 B"},
    {KEY(links.switch_radix), count, 2, 1024, kFree, "Ports of a switch. More chips than that need a second tier.", {}, "64"},
    {KEY(links.switch_latency), seconds, 0, 1e-2, kFree, "Through one switch.", {}, "100 ns"},
  };
  // clang-format on
#undef KEY
}

std::string parse_word(const Key& key, std::string_view text) {
  if (key.words.empty()) return std::string(text);
  std::string word = lower_case(trim(text));
  if (std::ranges::find(key.words, word) == key.words.end()) {
    throw Error(fmt::format("'{}' is not one of {}", word, join(key.words)));
  }
  return word;
}

/// Takes "bf16, int8" as typed after --set, and the same list in TOML's or Python's spelling.
std::vector<ElementType> parse_types(const Key& key, std::string_view text) {
  constexpr std::string_view kSeparators = "[]()\"', \t";
  std::vector<ElementType> types;
  for (size_t at = text.find_first_not_of(kSeparators); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(kSeparators, at);
    types.push_back(present(find_element_type(parse_word(key, text.substr(at, end - at)))));
    at = text.find_first_not_of(kSeparators, end);
  }
  if (types.empty()) throw Error("expected at least one of " + join(key.words));
  std::ranges::sort(types);
  types.erase(std::unique(types.begin(), types.end()), types.end());
  return types;
}

double parse_number(const Key& key, std::string_view text) {
  const double value = parse_quantity(text, key.unit);
  if (value < key.least || value > key.most) {
    throw Error(fmt::format("it must be from {} to {}", format_quantity(key.least, key.unit),
                            format_quantity(key.most, key.unit)));
  }
  return value;
}

/// Edit distance, where leaving out a letter of `candidate` costs less: people shorten keys.
size_t distance(std::string_view text, std::string_view candidate) {
  std::vector<size_t> row(candidate.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : text) {
    size_t diagonal = std::exchange(row[0], row[0] + 3);
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (letter == candidate[j - 1] ? 0 : 3);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 3, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void Key::set(ChipSpec& chip, std::string_view text) const {
  const Member place = member(chip);
  if (const auto* whole = std::get_if<int64_t*>(&place)) {
    **whole = static_cast<int64_t>(parse_number(*this, text));
  } else if (const auto* real = std::get_if<double*>(&place)) {
    **real = parse_number(*this, text);
  } else if (const auto* word = std::get_if<std::string*>(&place)) {
    **word = parse_word(*this, text);
  } else {
    *std::get<std::vector<ElementType>*>(place) = parse_types(*this, text);
  }
}

std::string Key::get(const ChipSpec& chip) const {
  const Member place = in(chip);
  if (const auto* whole = std::get_if<int64_t*>(&place)) {
    return format_quantity(static_cast<double>(**whole), unit);
  }
  if (const auto* real = std::get_if<double*>(&place)) return format_quantity(**real, unit);
  if (const auto* word = std::get_if<std::string*>(&place)) return **word;
  std::vector<std::string> names;
  for (const ElementType type : *std::get<std::vector<ElementType>*>(place)) {
    names.emplace_back(element_type_name(type));
  }
  return join(names);
}

bool Key::is_set_by_dram_kind() const {
  return name.starts_with("dram.") && name != "dram.channels" && name != "dram.capacity";
}

std::span<const Key> chip_keys() {
  static const std::vector<Key> kKeys = make_keys();
  return kKeys;
}

const Key& find_key(std::string_view name) {
  const std::string lower = lower_case(trim(name));
  std::vector<std::string_view> names = {"base"};
  for (const Key& key : chip_keys()) {
    if (key.name == lower) return key;
    names.emplace_back(key.name);
  }
  if (lower == "base") throw Error("'base' can only be set in a chip file");
  const std::string typed = lower_case(name.substr(0, 200));
  const auto from_typed = [&](std::string_view key) { return distance(typed, key); };
  throw Error(fmt::format("unknown chip key '{}'; the nearest is '{}'", name,
                          std::ranges::min(names, {}, from_typed)));
}

}  // namespace tilery::arch
