#include "partition/index_idioms.hpp"

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

std::optional<Value> compared_with_zero(const Graph& graph, Value test, MapOp op) {
  const ir::Node& node = graph.nodes()[test.id];
  if (is<ir::View>(node) && graph.type(node.operands[0]).shape.empty()) {
    return compared_with_zero(graph, node.operands[0], op);
  }
  if (!is_map(node, op) || constant_of(graph, node.operands[1]) != 0) return std::nullopt;
  return node.operands[0];
}

}  // namespace

std::optional<Value> negative_remainder(const Graph& graph, Value flag) {
  const ir::Node& both = graph.nodes()[flag.id];
  if (!is_map(both, MapOp::bit_and)) return std::nullopt;
  const ir::Node& differ = graph.nodes()[both.operands[1].id];
  const std::optional<Value> rest = compared_with_zero(graph, both.operands[0], MapOp::ne);
  if (!rest || !is_map(graph.nodes()[rest->id], MapOp::rem) || !is_map(differ, MapOp::ne) ||
      compared_with_zero(graph, differ.operands[0], MapOp::lt) != rest) {
    return std::nullopt;
  }
  const double divisor = constant_of(graph, graph.nodes()[rest->id].operands[1]).value_or(0);
  const std::optional<Value> other = compared_with_zero(graph, differ.operands[1], MapOp::lt);
  return divisor > 0 && other && constant_of(graph, *other) == divisor ? rest : std::nullopt;
}

std::optional<Value> unless_negative(const Graph& graph, const ir::Node& node) {
  if (!is_map(node, MapOp::select) ||
      compared_with_zero(graph, node.operands[0], MapOp::lt) != node.operands[2]) {
    return std::nullopt;
  }
  return node.operands[2];
}

}  // namespace tilery::compiler
