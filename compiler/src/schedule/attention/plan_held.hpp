// The plan for few queries on wide arrays, which hold the keys and the values while the queries and
// the weights stream past.
//
// One key's values are too few to span the arrays, and too few bytes to fill a request. So a *line*
// is several consecutive keys abreast, and each has a *place* in it. The rows of scores are those
// of every place, and hold a score for each line. Multiplied by the lines of values, each row meets
// the values of every place, and the products with those of its own are added up. Where heads
// alternate in memory, a place holds one key's values for each of them, and a row takes its own.
#pragma once

#include "schedule/attention/plan.hpp"

namespace tilery::compiler {

/// For a tiling that `holds_keys`.
AttentionPlan plan_held_keys(const AttentionProblem& problem, const AttentionTiling& tiling,
                             const arch::ChipSpec& chip);

}  // namespace tilery::compiler
