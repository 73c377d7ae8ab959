#include "expand/top_mask.hpp"

#include <algorithm>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"
#include "graph/row_indices.hpp"
#include "kernel/element.hpp"

namespace tilery::compiler {
namespace {

// Fewer places are selected one by one in as little time.
constexpr int64_t kMinPlaces = 16;

int64_t rows_of(const TensorType& type) {
  return type.rank() == 0 || type.elements() == 0 ? 0 : type.elements() / type.shape.back();
}

/// Whether the view's first `axes` axes walk its source in order, and any others stand still.
bool walks_in_order(const ir::View& view, const Shape& source, const Shape& shape, size_t axes) {
  int64_t step = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    int64_t flat = 0;
    for (size_t axis = 0; axis < source.size(); ++axis) {
      flat = flat * source[axis] + view.index[axis].steps[d];
    }
    if (shape[d] > 1 && flat != (d < axes ? step : 0)) return false;
    if (d < axes) step *= shape[d];
  }
  return std::ranges::all_of(view.index, [](const AffineIndex& each) { return each.offset == 0; });
}

/// Notes `user` if it repeats each of the places of `value`, or adds others to their rows.
bool passes(const Graph& graph, Value value, int user, TopMask& mask) {
  const ir::Node& node = graph.nodes()[user];
  const TensorType& source = graph.type(value);
  const TensorType& top = graph.type(mask.chain.top);
  const auto* view = std::get_if<ir::View>(&node.primitive);
  const auto* concatenation = std::get_if<ir::Concatenate>(&node.primitive);
  const bool keeps_rows = rows_of(node.type) == rows_of(top) && rows_of(source) == rows_of(top);
  const bool pads =
      view != nullptr && keeps_rows && node.type.rank() == source.rank() &&
      view->index == identity_index(source.shape.size()) &&
      std::equal(source.shape.begin(), source.shape.end() - 1, node.type.shape.begin());
  const bool joins = pads || (concatenation != nullptr && keeps_rows &&
                              concatenation->axis + 1 == node.type.rank());
  if (joins && node.type.elements() > source.elements()) {
    mask.joins.push_back(user);
  } else if (view != nullptr && source.elements() == top.elements() &&
             rows_of(node.type) == top.elements() &&
             (mask.chain.group == 1 || mask.chain.group == node.type.shape.back()) &&
             stays_inside(view->index, source.shape, node.type.shape) &&
             walks_in_order(*view, source.shape, node.type.shape, node.type.shape.size() - 1)) {
    mask.chain.group = node.type.shape.back();
  } else {
    return false;
  }
  // A concatenation may hold the top-k's places only once.
  return mask.chain.passed.emplace(user, value).second;
}

}  // namespace

std::optional<TopMask> as_top_mask(const Graph& graph, const std::vector<Use>& uses, Value sort) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const std::vector<Value> results = results_of(graph);
  const Shape& shape = graph.type(sort).shape;
  if (!uses[sort.id].is_live ||
      std::get<ir::Sort>(nodes[sort.id].primitive).axis + 1 != std::ssize(shape) ||
      shape.back() <= kLongestCounted || std::ranges::count(results, sort) > 0) {
    return std::nullopt;
  }
  TopMask mask{.sort = sort, .chain = {sort}};
  const std::vector<int>& users = uses[sort.id].users;
  if (const auto* view = std::get_if<ir::View>(&nodes[users[0]].primitive)) {
    mask.chain.top = {users[0]};
    const Shape& own = graph.type(mask.chain.top).shape;
    if (users.size() > 1 || view->index != identity_index(shape.size()) ||
        own.back() > shape.back() || !std::equal(own.begin(), own.end() - 1, shape.begin())) {
      return std::nullopt;
    }
  }
  const TensorType& type = graph.type(mask.chain.top);
  if (type.shape.back() < kMinPlaces || type.elements() == 0) return std::nullopt;

  mask.nodes = {mask.chain.top.id};
  for (auto id = mask.nodes.begin(); id != mask.nodes.end(); ++id) {
    if (std::ranges::count(results, Value{*id}) > 0) return std::nullopt;
    for (const int user : uses[*id].users) {
      const ir::Node& node = nodes[user];
      const bool only_indexes = is<ir::Gather, ir::Scatter>(node) && node.operands[0].id != *id &&
                                graph.type(node.operands[0]).rank() == 1;
      if (is<ir::Map, ir::Reshape>(node) || (only_indexes && is<ir::Gather>(node)) ||
          passes(graph, {*id}, user, mask)) {
        mask.nodes.insert(user);
      } else if (only_indexes && mask.scatter == Value{} && constant_of(graph, node.operands[2]) &&
                 std::get<ir::Scatter>(node.primitive).op == ScatterOp::set) {
        mask.scatter = {user};
      } else {
        return std::nullopt;
      }
    }
  }
  const TensorType& target = graph.type(mask.scatter);
  const TensorType& indices = graph.type(nodes[mask.scatter.id].operands[1]);
  const bool fits = target.elements() > 0 && target.elements() <= kLargestIndex &&
                    rows_of(indices) == rows_of(type);
  return fits ? std::optional(mask) : std::nullopt;
}

}  // namespace tilery::compiler
