// Internal. Which values are worth giving to a run without values: the few behind the indices,
// positions and masks that steer a chip.
#pragma once

#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// A larger tensor counts as not given, which keeps a run without values quick and small.
inline constexpr int64_t kMaxGivenElements = int64_t{1} << 22;

/// For each node, whether it follows from small inputs without any product.
std::vector<bool> knowable_nodes(const Graph& graph);

/// For each input, whether its values could change a report's figures.
std::vector<bool> steering_inputs(const Graph& graph);

}  // namespace tilery::compiler
