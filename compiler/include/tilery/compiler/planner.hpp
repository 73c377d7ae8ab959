// Internal. The search for the plans that are worth trying.
#pragma once

#include <vector>

#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {

struct Ranking {
  std::vector<PlanCost> plans;  ///< the contenders and then the runners-up, each the best first
  size_t contenders = 1;        ///< are predicted to be too close to tell apart without simulating
};

/// For `tuning.num_chips`, within what `tuning.plan` and `tuning.placements` leave open. No plan
/// leaves anything open. Throws `Error` if the chips cannot be wired.
Ranking rank_plans(const Graph& graph, const Chip& chip, const Tuning& tuning);

}  // namespace tilery::compiler
