#pragma once

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The same computation, with each scan written as log2(length) steps, in each of which every
/// element takes in the one twice as far back as before.
Graph expand_scans(const Graph& graph);

}  // namespace tilery::compiler
