// The plans that the planner weighs. Those for more chips include all those for fewer, which is why
// another chip cannot make the best of them slower.
#pragma once

#include <vector>

#include "tilery/compiler/graph.hpp"
#include "tilery/compiler/plan.hpp"

namespace tilery::compiler {

/// They leave `kv_copies` open.
std::vector<Plan> plan_space(const Graph& graph, int64_t chips);

/// The counts of microbatches that are worth trying with so many stages.
std::vector<int64_t> microbatch_counts(int64_t stages);

}  // namespace tilery::compiler
