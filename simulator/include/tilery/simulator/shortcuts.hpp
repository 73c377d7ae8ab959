// Ways to time a launch without values in less than full detail. docs/simulator.md has their
// errors.
#pragma once

#include <cstdint>
#include <span>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::simulator {

/// Chips whose numbers differ by a multiple of `period` do the same at the same time, so only the
/// first `period` are simulated. What they send to the others comes back to the one that stands for
/// the receiver, over the wires that stand for those of its route.
struct Mirror {
  int64_t period = 0;  ///< 0 simulates every chip
  int64_t origin = 0;  ///< packets are routed as if the first chip had this number
  /// Every other packet is routed as if from the next period, where ties go the other way round.
  bool alternates = false;

  /// The smallest that the wiring of so many `chips` allows. Collectives join chips that differ in
  /// the digits with these `strides`, and the chips of each run of `distinct` do different work.
  static Mirror of(const arch::ChipSpec& chip, int64_t chips, std::span<const int64_t> strides,
                   int64_t distinct);
};

/// For one launch. Races are not searched for in a mirror.
struct Shortcuts {
  Mirror mirror{};
  /// Once a long kernel is in a steady state, its copies take the times that they took before, and
  /// book no requests. All the chips must go from kernel to kernel together.
  bool replays = false;
  bool has_replayed = false;  ///< the simulator sets it
};

}  // namespace tilery::simulator
