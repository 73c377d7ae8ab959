#include "partition/routing.hpp"

#include <algorithm>
#include <set>

#include "graph/queries.hpp"
#include "partition/index_idioms.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kMaxNodesBehind = 256;

}  // namespace

std::optional<SortedIndices> as_sorted_indices(const Graph& graph, Value indices) {
  const auto at = [&](Value value) -> const ir::Node& { return graph.nodes()[value.id]; };
  const ir::Node& node = at(indices);
  const DType dtype = node.type.dtype;
  if (node.type.rank() != 1 || (dtype != DType::int32 && dtype != DType::int64)) return {};
  if (is<ir::Sort>(node)) return SortedIndices{indices};
  if (is_map(node, MapOp::cast) || is<ir::Reshape>(node)) {
    return as_sorted_indices(graph, node.operands[0]);
  }
  if (is_map(node, MapOp::div)) {
    const double divisor = constant_of(graph, node.operands[1]).value_or(0);
    std::optional<SortedIndices> found = as_sorted_indices(graph, node.operands[0]);
    if (!found || divisor < 1 || divisor > Graph::kMaxGroups || found->choices > 1) return {};
    found->choices = static_cast<int64_t>(divisor);
    return found;
  }
  // Positions are not negative, so what front ends do for one that is changes nothing.
  if (const std::optional<Value> index = unless_negative(graph, node)) {
    return as_sorted_indices(graph, *index);
  }
  if (!is_map(node, MapOp::sub) || !is_map(at(node.operands[0]), MapOp::div) ||
      !is_map(at(node.operands[1]), MapOp::cast)) {
    return std::nullopt;
  }
  const std::optional<Value> rest = negative_remainder(graph, at(node.operands[1]).operands[0]);
  const bool floors = rest && at(*rest).operands[0] == at(node.operands[0]).operands[0];
  return floors ? as_sorted_indices(graph, node.operands[0]) : std::nullopt;
}

std::optional<Value> sort_behind(const Graph& graph, Value rows) {
  std::set<int> seen;
  for (std::vector<Value> open = {rows}; !open.empty() && seen.size() < kMaxNodesBehind;) {
    const Value value = open.back();
    open.pop_back();
    const ir::Node& node = graph.nodes()[value.id];
    if (!seen.insert(value.id).second) continue;
    if (is<ir::Gather>(node)) {
      const std::optional<SortedIndices> found = as_sorted_indices(graph, node.operands[1]);
      if (found && graph.type(found->sort).shape[0] == graph.type(rows).shape[0])
        return found->sort;
    } else if (is<ir::View, ir::Reshape, ir::Map>(node)) {
      std::ranges::copy(node.operands, std::back_inserter(open));
    }
  }
  return std::nullopt;
}

}  // namespace tilery::compiler
