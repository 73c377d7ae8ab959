#include "graph/row_indices.hpp"

#include <algorithm>
#include <cmath>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

constexpr int kMaxIndexDepth = 12;

std::optional<int64_t> whole_constant(const Graph& graph, Value value) {
  const std::optional<double> constant = constant_of(graph, value);
  if (!constant || std::abs(*constant) > kLargestIndex) return std::nullopt;
  return static_cast<int64_t>(*constant);
}

/// Each element is `sum(steps * index)` plus a number from 0 to `slack`.
struct Spread {
  Shape steps;
  int64_t slack = 0;
  std::optional<Value> checked;  ///< an index that is a part of that number
};

/// Of an integer that cannot have wrapped, wherever `given` is true.
std::optional<Spread> spread_of(const Graph& graph, Value value, Value given, int depth) {
  const ir::Node& node = graph.nodes()[value.id];
  Spread spread{Shape(node.type.shape.size())};
  if (const auto* iota = std::get_if<ir::Iota>(&node.primitive)) {
    spread.steps[iota->axis] = 1;
    return spread;
  }
  if (const std::optional<int64_t> limit = checked_limit(graph, node)) {
    spread.slack = std::max<int64_t>(*limit - 1, 0);
    spread.checked = value;
    return spread;
  }
  if (const std::optional<int64_t> constant = whole_constant(graph, value)) {
    return constant == 0 ? std::optional(spread) : std::nullopt;
  }
  if (depth == 0) return std::nullopt;
  if (is_map(node, MapOp::select) && node.operands[0] == given) {
    return spread_of(graph, node.operands[1], given, depth - 1);
  }
  if (!is_map(node, MapOp::add, MapOp::mul)) return std::nullopt;
  const std::optional<Spread> first = spread_of(graph, node.operands[0], given, depth - 1);
  const bool adds = is_map(node, MapOp::add);
  const std::optional<Spread> second =
      adds ? spread_of(graph, node.operands[1], given, depth - 1) : spread;
  const int64_t scale = adds ? 1 : whole_constant(graph, node.operands[1]).value_or(-1);
  if (!first || !second || scale < 0) return std::nullopt;
  spread.slack = first->slack * scale + second->slack;
  spread.checked = first->checked && scale == 1 ? first->checked : second->checked;
  auto greatest = static_cast<double>(spread.slack);
  for (size_t d = 0; d < spread.steps.size(); ++d) {
    spread.steps[d] = first->steps[d] * scale + second->steps[d];
    greatest += static_cast<double>(spread.steps[d]) * static_cast<double>(node.type.shape[d]);
  }
  return greatest <= kLargestIndex ? std::optional(spread) : std::nullopt;
}

}  // namespace

std::optional<int64_t> checked_limit(const Graph& graph, const ir::Node& node) {
  if (!is_map(node, MapOp::select) || whole_constant(graph, node.operands[2]) != 0) return {};
  const ir::Node& both = graph.nodes()[node.operands[0].id];
  if (!is_map(both, MapOp::bit_and)) return std::nullopt;
  const ir::Node& low = graph.nodes()[both.operands[0].id];
  const ir::Node& high = graph.nodes()[both.operands[1].id];
  const bool checks = is_map(low, MapOp::le) && whole_constant(graph, low.operands[0]) == 0 &&
                      low.operands[1] == node.operands[1] && is_map(high, MapOp::lt) &&
                      high.operands[0] == node.operands[1];
  return checks ? whole_constant(graph, high.operands[1]) : std::nullopt;
}

std::optional<RowIndices> as_row_indices(const Graph& graph, Value indices, int64_t places) {
  const TensorType& type = graph.type(indices);
  const int64_t rows = type.elements() / type.shape.back();
  Value given;
  // A negative index is an error, wherever it would have led.
  const ir::Node& node = graph.nodes()[indices.id];
  if (is_map(node, MapOp::select) && whole_constant(graph, node.operands[2]).value_or(0) < 0) {
    given = node.operands[0];
  }
  const std::optional<Spread> spread = spread_of(graph, indices, given, kMaxIndexDepth);
  const int64_t stride = places / rows;
  const std::optional<RowIndices> if_one_row =
      rows == 1 ? std::optional(RowIndices{places, indices}) : std::nullopt;
  if (!spread || places % rows != 0 || spread->slack >= stride || spread->steps.back() != 0) {
    return if_one_row;
  }
  int64_t step = stride;
  for (size_t d = type.shape.size() - 1; d-- > 0; step *= type.shape[d]) {
    if (type.shape[d] > 1 && spread->steps[d] != step) return std::nullopt;
  }
  if (spread->checked) {
    const ir::Node& check = graph.nodes()[spread->checked->id];
    if (check.operands[0] == given && checked_limit(graph, check) == stride) {
      return RowIndices{stride, check.operands[1]};
    }
  }
  return if_one_row.value_or(RowIndices{stride, std::nullopt});
}

}  // namespace tilery::compiler
