// Internal. Tracing writes a Python loop out step by step; this finds the loop again.
#pragma once

#include <optional>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The same computation, with the same inputs and results, in which each long run of equal steps
/// is a loop. Nothing if there is no such run.
std::optional<Graph> roll_steps(const Graph& graph);

}  // namespace tilery::compiler
