// For passes that make one graph from another. `placed` has the new value of each old node.
#pragma once

#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

inline Value append_with(Graph& graph, ir::Node node, const std::vector<Value>& placed) {
  for (Value& operand : node.operands) operand = placed[operand.id];
  return graph.append(std::move(node));
}

/// Every output and update.
inline void give_results(const Graph& from, const std::vector<Value>& placed, Graph& to) {
  for (const auto& [name, value] : from.outputs()) to.output(name, placed[value.id]);
  for (const auto& [input, value] : from.updates()) to.update(to.inputs()[input], placed[value.id]);
}

}  // namespace tilery::compiler
