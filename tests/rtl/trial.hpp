// A program with its data, and what a model makes of it.
#pragma once

#include <map>
#include <vector>

#include "conformance/support/models.hpp"
#include "simulator/rig.hpp"

namespace tilery::testing {

struct Trial {
  uint32_t seed = 0;
  std::vector<Code> cores;
  /// By global address.
  std::map<int64_t, std::vector<std::byte>> inputs;
  /// The address and size of all that the program is meant to write.
  std::map<int64_t, int64_t> outputs;
  /// Cycles, or 0 for no limit.
  int64_t watchdog = 0;
};

struct Result {
  Outcome outcome;
  /// Empty after a fault, which stops each model at a different point.
  std::map<int64_t, std::vector<std::byte>> outputs;
};

/// On a chip just powered on, so that a seed fails alone as it does among others.
Result run(Model model, const Chip& chip, const Trial& trial);

/// Whether `model` gives the simulator's fault, or else its bytes and its counts of work. A failure
/// has the first difference and the code.
::testing::AssertionResult agrees(Model model, const Chip& chip, Trial trial, const Result& on_sim);

std::string describe(const Outcome& outcome);
std::string describe(const Trial& trial);

}  // namespace tilery::testing
