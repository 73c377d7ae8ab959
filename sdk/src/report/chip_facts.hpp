#pragma once

#include <cstdint>
#include <string>

namespace tilery::report {

/// The little that a report's own arithmetic needs of its chip. All 0 for no chip.
struct ChipFacts {
  std::string name;
  double clock = 0;
  double dram_bandwidth = 0;
  int64_t cores = 0;
  int64_t dram_channels = 0;
  int64_t shared_sram_banks = 0;  ///< 0 if there is no shared SRAM

  /// From `Report::chip`. Throws `Error` if that is not a chip's JSON.
  static ChipFacts read(const std::string& json);
};

/// Whether two values of `Report::chip` describe one chip, however they are laid out.
bool same_chip(const std::string& a, const std::string& b);

}  // namespace tilery::report
