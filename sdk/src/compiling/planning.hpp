// Chooses how several chips divide a graph: by the planner's estimates, and where those are too
// close to call, by simulating.
#pragma once

#include "tilery/compiler/tuning.hpp"

namespace tilery::compiling {

/// As `compiler::compile`. The executable lists the plans that were weighed, its own first.
compiler::Compilation compile_best_plan(const Graph& graph, const Chip& chip,
                                        compiler::Tuning tuning);

}  // namespace tilery::compiling
