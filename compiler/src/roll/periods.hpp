// Finds where the kernels of a shortened graph repeat from layer to layer.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// What of a schedule belongs to one layer or another of a run.
struct Ownership {
  struct Member {
    size_t family = 0;
    int64_t layer = 0;
    int step = 0;  ///< to the next layer's buffer
  };

  /// `arguments` are those of the kept layers.
  Ownership(const Schedule& schedule, std::map<int, Member> arguments);

  std::map<int, Member> members;
  /// For those arguments, and for what the set-up program makes of them, the arguments behind each.
  std::map<int, std::set<int>> origins;
};

/// Kernels of the main program that one loop can replace, along with the layers that are left out.
struct Periods {
  size_t begin = 0;   ///< among the schedule's kernels
  size_t length = 0;  ///< of the loop's body, which starts there
  size_t end = 0;
  int64_t layers = 0;  ///< that an iteration takes
  int64_t iterations = 0;
  /// Each later version of what one iteration hands the next, and the buffer that holds them all.
  std::map<int, int> carried;
};

/// The set-up program's kernels must come first. `omitted` layers are to be added to the loop.
std::optional<Periods> find_periods(const Schedule& schedule, const Ownership& ownership,
                                    int64_t omitted);

}  // namespace tilery::compiler
