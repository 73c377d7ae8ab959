#include "roll/assignments.hpp"

#include <algorithm>
#include <bit>

#include "expand/rewrites.hpp"
#include "fuse/attention/known.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "kernel/access.hpp"

namespace tilery::compiler {
namespace {

/// A select that takes its second operand at one position along an axis, and nowhere else.
struct Assignment {
  int64_t axis;
  int64_t position;
  bool operator==(const Assignment&) const = default;
};

std::optional<Assignment> as_assignment(const Graph& graph, KnownIntegers& known,
                                        const ir::Node& node) {
  if (!is_map(node, MapOp::select) || node.type.elements() <= 1) return std::nullopt;
  const ir::Node& mask = graph.nodes()[node.operands[0].id];
  const auto* view = std::get_if<ir::View>(&mask.primitive);
  if (view == nullptr) return std::nullopt;
  const ir::Node& test = graph.nodes()[mask.operands[0].id];
  if (!is_map(test, MapOp::eq) || test.type.elements() > std::ranges::max(node.type.shape))
    return {};
  const std::optional<AffineIndex>& left = known.as_affine(test.operands[0]);
  const std::optional<AffineIndex>& right = known.as_affine(test.operands[1]);
  if (!left || !right) return std::nullopt;

  AffineIndex difference{left->offset - right->offset, {}};
  Substitution change(view->index.size(), node.type.shape);
  for (size_t axis = 0; axis < view->index.size(); ++axis) {
    const auto [least, greatest] = reach(view->index[axis], node.type.shape);
    if (least < 0 || greatest >= test.type.shape[axis]) return std::nullopt;
    difference.steps.push_back(left->steps[axis] - right->steps[axis]);
    change.old_axes[axis] = view->index[axis];
  }
  difference = change.apply(difference);
  const AxisSet axes = axes_of(difference.steps);
  if (!std::has_single_bit(axes) || difference.steps[std::countr_zero(axes)] != 1) return {};
  return Assignment{std::countr_zero(axes), -difference.offset};
}

/// What each position takes, if `node` assigns the last along `axis` after all the others.
std::vector<Value> assigned_values(const Graph& graph, KnownIntegers& known, const ir::Node* node,
                                   int64_t axis) {
  std::vector<Value> values;
  for (int64_t position = node->type.shape[axis]; position-- > 0;) {
    if (as_assignment(graph, known, *node) != Assignment{axis, position}) return {};
    values.push_back(node->operands[1]);
    node = &graph.nodes()[node->operands[2].id];
  }
  std::ranges::reverse(values);
  return values;
}

/// One position of `value`. Of a broadcast, every position is spelt as the first.
Value position_of(Graph& graph, Value value, int64_t axis, int64_t position) {
  const ir::Node& node = graph.nodes()[value.id];
  const auto* view = std::get_if<ir::View>(&node.primitive);
  const auto stays = [&](const AffineIndex& index) { return index.steps[axis] == 0; };
  Shape shape = node.type.shape;
  shape[axis] = 1;
  std::vector<AffineIndex> index = identity_index(shape.size());
  if (view == nullptr || !std::ranges::all_of(view->index, stays)) index[axis].offset = position;
  return graph.view(value, shape, index);
}

Graph without_unused(const Graph& graph) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const std::vector<bool> is_used = used_nodes(graph);
  Graph kept;
  std::vector<Value> placed(nodes.size());
  for (const Value input : graph.inputs()) placed[input.id] = kept.append(nodes[input.id]);
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (is_used[id] && !is<ir::Input>(nodes[id])) placed[id] = append_with(kept, nodes[id], placed);
  }
  give_results(graph, placed, kept);
  return kept;
}

}  // namespace

Graph with_assignments_joined(const Graph& graph) {
  KnownIntegers known(graph);
  Graph joined;
  std::vector<Value> placed;
  for (const ir::Node& node : graph.nodes()) {
    const std::optional<Assignment> last = as_assignment(graph, known, node);
    std::vector<Value> parts;
    if (last) parts = assigned_values(graph, known, &node, last->axis);
    if (!last || parts.empty()) {
      placed.push_back(append_with(joined, node, placed));
      continue;
    }
    joined.set_source(node.source);
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      parts[i] = position_of(joined, placed[parts[i].id], last->axis, i);
    }
    placed.push_back(joined.concatenate(parts, last->axis));
  }
  give_results(graph, placed, joined);
  return without_unused(joined);
}

}  // namespace tilery::compiler
