#include "chip/dram_kinds.hpp"

namespace tilery::arch {
namespace {

struct Standard {
  const char* name;
  double gigabytes_per_second;
  int64_t burst, banks, row;
  double cl, trcd, trp, tras, turnaround, trefi, trfc;  // nanoseconds
};

// From the presets of Ramulator 2 (CMU-SAFARI/ramulator2 at c5b1c3a, python/ramulator/dram):
// DDR4-3200AA, DDR5-4800AN, LPDDR5-6400, GDDR6-14000, HBM2-2000 and HBM3-6400. A DDR row spans the
// devices of a rank. The turnaround is assumed.
constexpr Standard kStandards[] = {
    {"ddr4", 25.6, 64, 16, 8192, 13.75, 13.75, 13.75, 32.5, 7.5, 7800, 360},
    {"ddr5", 19.2, 64, 32, 4096, 14.14, 14.14, 14.14, 32.03, 7.5, 3900, 295},
    {"lpddr5", 12.8, 32, 16, 2048, 21.25, 18.75, 18.75, 42.5, 7.5, 3906, 280},
    {"gddr6", 28.0, 32, 16, 2048, 13.68, 15.39, 15.39, 30.21, 7.5, 1900, 120.3},
    {"hbm2", 16.0, 32, 16, 1024, 14, 14, 14, 34, 7.5, 3900, 260},
    {"hbm3", 25.6, 32, 16, 1024, 12.5, 19.38, 16.25, 28.12, 7.5, 3900, 350},
};

std::vector<ChipSpec::Dram> make_kinds() {
  std::vector<ChipSpec::Dram> kinds;
  for (const Standard& standard : kStandards) {
    kinds.push_back({.kind = standard.name,
                     .channel_bandwidth = standard.gigabytes_per_second * 1e9,
                     .burst_size = standard.burst,
                     .banks = standard.banks,
                     .row_size = standard.row,
                     .read_latency = standard.cl / 1e9,
                     .activate_time = standard.trcd / 1e9,
                     .precharge_time = standard.trp / 1e9,
                     .row_active_time = standard.tras / 1e9,
                     .turnaround_time = standard.turnaround / 1e9,
                     .refresh = "all-bank",
                     .refresh_interval = standard.trefi / 1e9,
                     .refresh_time = standard.trfc / 1e9});
  }
  return kinds;
}

}  // namespace

const std::vector<ChipSpec::Dram>& dram_kinds() {
  static const std::vector<ChipSpec::Dram> kKinds = make_kinds();
  return kKinds;
}

std::vector<std::string> dram_kind_names() {
  std::vector<std::string> names;
  for (const Standard& standard : kStandards) names.emplace_back(standard.name);
  return names;
}

bool is_set_by_dram_kind(std::string_view key) {
  return key.starts_with("dram.") && key != "dram.channels" && key != "dram.capacity";
}

}  // namespace tilery::arch
