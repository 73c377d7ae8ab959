// The rules of docs/graph.md.
#pragma once

#include <vector>

#include "tilery/compiler/primitives.hpp"

namespace tilery::ir {

/// The type that `node` has if it follows `earlier`; throws `Error` if it breaks a rule. Of
/// `node.type` it reads only what the operands leave open, such as a view's shape or a cast's
/// dtype.
TensorType verified_type(const Node& node, const std::vector<Node>& earlier);

}  // namespace tilery::ir
