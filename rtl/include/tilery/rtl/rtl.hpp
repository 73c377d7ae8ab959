// The chip with each core as its SystemVerilog, run by Verilator, in the simulator's platform.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/chip.hpp"
#include "tilery/arch/progress.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::rtl {

struct Options {
  /// `timing_only` is refused: hardware always computes.
  simulator::Options platform;
  /// If not 0, the bus stalls, delays and reorders at random, within the rules of AXI4.
  uint64_t stall_seed = 0;
  /// Chooses the random values that registers hold at power-on. A sound design depends on none.
  uint64_t register_seed = 0;
  /// An FST file for the waves, complete once the bus is destroyed. With several cores, `a.fst`
  /// becomes `a.core0.fst`, `a.core1.fst` and so on.
  std::string waves;
  /// A folder of SystemVerilog to use in place of the built-in, laid out as `rtl/sv` is. If empty,
  /// `$TILERY_RTL_SOURCES` may name one.
  std::string sources;
  /// Told of the phase "build RTL", during `open` only.
  Progress progress;
};

/// Throws at once the `Error` that `open` would before building: the chip is too large, an option
/// is refused, or a tool is missing.
void check(const Chip& chip, const Options& options = {});

/// As `simulator::open`. The first use of a core's shape builds it, which takes from seconds to
/// minutes; the result is cached on disk.
std::unique_ptr<arch::Bus> open(const Chip& chip, const Options& options = {});

}  // namespace tilery::rtl
