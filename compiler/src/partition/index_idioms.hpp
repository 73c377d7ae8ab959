// How front ends write Python's integer arithmetic in the graph's.
#pragma once

#include <optional>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The remainder `r` by a positive constant, if `flag` is "`r` is not 0, and its sign is not the
/// divisor's": where rounding down differs from rounding towards zero.
std::optional<Value> negative_remainder(const Graph& graph, Value flag);

/// `x`, if the node is "`x` where that is not negative", as an index that may count from the end
/// is.
std::optional<Value> unless_negative(const Graph& graph, const ir::Node& node);

}  // namespace tilery::compiler
