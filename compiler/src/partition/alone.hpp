// One chip's share of a plan, as a graph that runs on that chip alone.
#pragma once

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// With a local stand-in for each collective, so its values mean nothing, but its other kernels are
/// those of `local`. It has only the inputs that it uses.
Graph without_collectives(const Graph& local);

}  // namespace tilery::compiler
