#include <algorithm>
#include <limits>
#include <ranges>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// A part of a concatenation that is a view and then maps of one float operand.
struct Slice {
  ir::Node view;
  std::vector<ir::Node> maps;  // the last first
};

std::optional<Slice> as_slice(const Graph& graph, Value part) {
  constexpr size_t kMaxMaps = 3;  // a cast, a negation and a cast
  Slice slice;
  for (const ir::Node* node = &graph.nodes()[part.id]; is_float(node->type.dtype);
       node = &graph.nodes()[node->operands[0].id]) {
    if (node->type.elements() == 0) break;
    if (is<ir::View>(*node)) {
      slice.view = *node;
      return slice;
    }
    if (!is_map(*node, MapOp::cast, MapOp::neg) || slice.maps.size() == kMaxMaps) break;
    slice.maps.push_back(*node);
  }
  return std::nullopt;
}

/// The slice over the whole of `shape`, with its own first element at `start` along `axis`.
Value extended(Graph& graph, Slice slice, const Shape& shape, int64_t axis, int64_t start) {
  for (AffineIndex& index : std::get<ir::View>(slice.view.primitive).index) {
    index.offset -= start * index.steps[axis];
  }
  slice.view.type.shape = shape;
  Value value = graph.append(slice.view);
  for (ir::Node& map : std::views::reverse(slice.maps)) {
    map.operands = {value};
    map.type.shape = shape;
    value = graph.append(map);
  }
  return value;
}

/// Whether the view only moves its source's axes along, so that any padding it gains is a box.
bool only_shifts(const Graph& graph, const ir::Node& view) {
  const std::vector<AffineIndex>& index = std::get<ir::View>(view.primitive).index;
  const std::vector<AffineIndex> same = identity_index(view.type.shape.size());
  const auto steps_alike = [](const AffineIndex& a, const AffineIndex& b) {
    return a.steps == b.steps;
  };
  return graph.type(view.operands[0]).elements() > 0 &&
         std::ranges::equal(index, same, steps_alike);
}

}  // namespace

std::optional<Value> add_rotation(Expansion& expansion, const ir::Node& node) {
  Graph& graph = expansion.graph;
  if (node.operands.size() != 2) return std::nullopt;
  const std::optional<Slice> first = as_slice(graph, node.operands[0]);
  const std::optional<Slice> second = as_slice(graph, node.operands[1]);
  if (!first || !second || first->view.operands != second->view.operands ||
      !only_shifts(graph, first->view) || !only_shifts(graph, second->view)) {
    return std::nullopt;
  }
  const int64_t axis = std::get<ir::Concatenate>(node.primitive).axis;
  const Shape& shape = node.type.shape;
  if (shape[axis] > std::numeric_limits<int32_t>::max()) return std::nullopt;
  const int64_t joint = first->view.type.shape[axis];
  expansion.stored.insert(first->view.operands[0].id);
  const Value is_first = map_with(graph, MapOp::lt, graph.iota(axis, {DType::int32, shape}), joint);
  const Value before = extended(graph, *first, shape, axis, 0);
  return graph.map(MapOp::select, {is_first, before, extended(graph, *second, shape, axis, joint)});
}

}  // namespace tilery::compiler
