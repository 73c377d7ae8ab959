#include "expand/rewrites.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {

std::map<int, Value> needless_roundings(const Graph& graph) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  std::vector<int> uses(nodes.size());
  for (const ir::Node& node : nodes) {
    for (const Value operand : node.operands) ++uses[operand.id];
  }
  for (const Value result : results_of(graph)) ++uses[result.id];
  const auto rounds = [&](const ir::Node& node) {
    return is_map(node, MapOp::cast) && is_float(node.type.dtype) &&
           graph.type(node.operands[0]).dtype == DType::fp32;
  };

  // The type that each node's only use rounds it to, if any. Users come later, so theirs is known.
  std::vector<DType> rounded_to(nodes.size(), DType::fp32);
  std::map<int, Value> found;
  for (auto id = static_cast<int>(nodes.size()) - 1; id >= 0; --id) {
    const ir::Node& node = nodes[id];
    const bool picks = is_map(node, MapOp::min, MapOp::max);
    for (const Value operand : node.operands) {
      if (uses[operand.id] != 1) continue;
      const ir::Node& made = nodes[operand.id];
      if (rounds(node)) {
        rounded_to[operand.id] = node.type.dtype;
      } else if (picks) {
        rounded_to[operand.id] = rounded_to[id];
      } else if (is_map(node, MapOp::cast) && rounded_to[id] != DType::fp32 && rounds(made) &&
                 made.type.dtype == rounded_to[id]) {
        found.emplace(id, made.operands[0]);
      }
    }
  }
  return found;
}

}  // namespace tilery::compiler
