#pragma once

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The graph with its inputs first and no unused nodes. Where every position along an axis is
/// assigned in turn, as by `y[:, i] = ...`, that chain of selects has become one concatenation.
Graph with_assignments_joined(const Graph& graph);

}  // namespace tilery::compiler
