// Writes the kernels that work out, as the program runs, which keys attention can skip.
#pragma once

#include <span>

#include "fuse/attention/mask.hpp"
#include "kernel/attention.hpp"
#include "kernel/schedule_writer.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// The table says how many of the first keys, and of the last, each block of queries can skip. Each
/// call adds its loads to `kernel` and its bounds to `attention`. If that has a score limit, the
/// call must be given the whole mask, and a row that is left no key skips none.
struct SkipWriter {
  Kernel& kernel;
  Attention& attention;
  const arch::ChipSpec& chip;
  ScheduleWriter& writer;
  int node;  ///< that the kernels are labelled with

  /// From the keys at which the conditions begin or cease to hold.
  void by_solving(std::span<const MaskCondition> conditions) const;
  /// By trying every key.
  void by_scanning(std::span<const MaskTest> tests) const;
};

}  // namespace tilery::compiler
