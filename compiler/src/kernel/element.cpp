#include "kernel/element.hpp"

#include <utility>

#include "graph/queries.hpp"

namespace tilery::compiler {

bool stays_inside(const std::vector<AffineIndex>& index, const Shape& shape, const Shape& extents) {
  for (size_t d = 0; d < shape.size(); ++d) {
    const auto [least, greatest] = reach(index[d], extents);
    if (least < 0 || greatest >= shape[d]) return false;
  }
  return true;
}

void add_scaled(AffineIndex& sum, const AffineIndex& index, int64_t scale) {
  sum.offset += scale * index.offset;
  for (size_t axis = 0; axis < index.steps.size(); ++axis) {
    sum.steps[axis] += scale * index.steps[axis];
  }
}

AffineIndex composed(const AffineIndex& function, const std::vector<AffineIndex>& index,
                     size_t rank) {
  AffineIndex sum{function.offset, Shape(rank)};
  for (size_t d = 0; d < index.size(); ++d) add_scaled(sum, index[d], function.steps[d]);
  return sum;
}

AffineIndex flattened(const std::vector<AffineIndex>& index, const Shape& shape, size_t rank) {
  AffineIndex flat{0, Shape(rank)};
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0; stride *= shape[d]) add_scaled(flat, index[d], stride);
  return flat;
}

std::optional<std::vector<AffineIndex>> unflattened(AffineIndex place, const TensorType& source,
                                                    const Shape& extents,
                                                    std::vector<AxisSplit>& splits) {
  std::vector<AffineIndex> index(source.shape.size(), {0, Shape(extents.size())});
  int64_t stride = source.elements();
  for (size_t d = 0; d < source.shape.size(); ++d) {
    stride /= source.shape[d];
    index[d].offset = place.offset / stride;
    place.offset %= stride;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (place.steps[axis] == 0 || place.steps[axis] % stride != 0) continue;
      const int64_t step = index[d].steps[axis] = std::exchange(place.steps[axis], 0) / stride;
      if (step < 0 || source.shape[d] % step != 0) continue;
      const int64_t inner = source.shape[d] / step;
      if (inner > 1 && inner < extents[axis] && extents[axis] % inner == 0) {
        splits.push_back({axis, inner});
      }
    }
  }
  // It is right if it stays inside, since then no axis carries into the next.
  return stays_inside(index, source.shape, extents) ? std::optional(index) : std::nullopt;
}

std::optional<Element> source_of(const Graph& graph, const Element& element, const Shape& extents,
                                 std::vector<AxisSplit>& splits) {
  const ir::Node& node = graph.nodes()[element.value.id];
  if (const auto* joined = std::get_if<ir::Concatenate>(&node.primitive)) {
    std::vector<AffineIndex> index = element.index;
    for (const Value part : node.operands) {
      if (stays_inside(index, graph.type(part).shape, extents)) return Element{part, index};
      index[joined->axis].offset -= graph.type(part).shape[joined->axis];
    }
  }
  if (!only_moves(node)) return std::nullopt;
  Element source{node.operands[0], {}};
  const TensorType& type = graph.type(source.value);
  if (const auto* view = std::get_if<ir::View>(&node.primitive)) {
    if (!stays_inside(view->index, type.shape, node.type.shape)) return std::nullopt;
    for (const AffineIndex& each : view->index) {
      source.index.push_back(composed(each, element.index, extents.size()));
    }
    return source;
  }
  auto index =
      unflattened(flattened(element.index, node.type.shape, extents.size()), type, extents, splits);
  return index ? std::optional(Element{source.value, std::move(*index)}) : std::nullopt;
}

}  // namespace tilery::compiler
