// Predicts attention's cycles from the engines' latency formulas, to rank its tilings.
#pragma once

#include "schedule/attention/plan.hpp"

namespace tilery::compiler {

struct AttentionCost {
  double cycles = 0;
  Traffic traffic;
  int64_t flops = 0;  ///< without the keys that are known to be skipped
  int64_t macs = 0;   ///< that the arrays are asked for, likewise
};

/// With the most work that the run-time bounds could leave.
AttentionCost price_attention(const AttentionProblem& problem, const AttentionPlan& plan,
                              const arch::ChipSpec& chip);

}  // namespace tilery::compiler
