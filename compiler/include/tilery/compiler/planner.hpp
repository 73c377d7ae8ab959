// Internal. The search for the plans that are worth trying.
#pragma once

#include <optional>
#include <vector>

#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {

/// A few layers of one chip's share of a plan, without the collectives. Simulating that corrects
/// the plan's prediction, at a small part of the cost of simulating all the chips.
struct ShareSample {
  Graph graph;
  bool keeps_weights = false;  ///< in shared SRAM, as the whole model could
  double predicted = 0;        ///< the cycles of this graph
  double stands_for = 0;       ///< those of the plan's that it is a sample of
};

struct Ranking {
  std::vector<PlanCost> plans;  ///< the best first, then the other contenders, then runners-up
  size_t contenders = 1;        ///< are predicted to be too close to tell apart without simulating
  size_t affordable = 1;        ///< so many of them can be simulated whole in a few seconds
  /// One for each of several contenders.
  std::vector<ShareSample> samples{};
  std::optional<PlanCost> last_resort{};  ///< the one that needs least memory, unless it is listed
};

/// What plans are ranked by: more chips must gain a little to be worth their power.
double with_price_of_chips(double cycles, const Plan& plan);

/// An order for plans that have the best first, in which the best of each kind comes before the
/// second of any. Predictions err alike within a kind, so one kind must not crowd out the others.
std::vector<size_t> kinds_in_turn(const std::vector<Plan>& plans);

/// For `tuning.num_chips`, within what `tuning.plan` and `tuning.placements` leave open. No plan
/// leaves anything open. Throws `Error` if the chips cannot be wired.
Ranking rank_plans(const Graph& graph, const Chip& chip, const Tuning& tuning);

}  // namespace tilery::compiler
