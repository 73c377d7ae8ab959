// The few values that steer the chip: indices, and the positions that bound attention. A run
// without values computes them all the same wherever their inputs are given.
#pragma once

#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/report.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::runtime {

/// What one timing-only launch computes. A product's result is never known.
class Steering {
 public:
  /// `given` says of each input whether there are values for it. `executable` must outlive this.
  Steering(const Executable& executable, std::vector<bool> given);

  /// Whether the chip has to hold the input's values.
  [[nodiscard]] bool needs(size_t input) const { return needed_[input]; }
  /// For an instruction of one of the executable's two programs.
  [[nodiscard]] simulator::Detail detail(const Executable::Code& code, int64_t core,
                                         int64_t word) const;
  /// Says what the figures of the main program rest on, for want of values.
  void qualify(Report& report) const;

 private:
  const Executable& executable_;
  std::vector<simulator::Detail> details_;  ///< the set-up program's kernels, then the main one's
  std::vector<bool> needed_;
};

}  // namespace tilery::runtime
