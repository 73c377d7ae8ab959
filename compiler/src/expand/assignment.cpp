#include "expand/assignment.hpp"

#include <algorithm>
#include <bit>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"
#include "kernel/element.hpp"
#include "kernel/uses.hpp"

namespace tilery::compiler {
namespace {

// With fewer positions, or fewer elements for each lane, a copy costs no more than the two kernels
// that store a row and scatter it.
constexpr int64_t kMinPositions = 8;
constexpr int64_t kMinBeats = 256;

}  // namespace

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
  if (!left || !right || !stays_inside(view->index, test.type.shape, node.type.shape))
    return std::nullopt;

  AffineIndex difference{left->offset - right->offset, {}};
  Substitution change(view->index.size(), node.type.shape);
  for (size_t axis = 0; axis < view->index.size(); ++axis) {
    difference.steps.push_back(left->steps[axis] - right->steps[axis]);
    change.old_axes[axis] = view->index[axis];
  }
  difference = change.apply(difference);
  const AxisSet axes = axes_of(difference.steps);
  if (!std::has_single_bit(axes) || difference.steps[std::countr_zero(axes)] != 1) return {};
  return Assignment{std::countr_zero(axes), -difference.offset};
}

std::map<int, Assignment> assignments_in_place(const Graph& graph, const arch::ChipSpec& chip) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const auto follows_select = [&](const ir::Node& node) {
    return is_map(node, MapOp::select) && is_map(nodes[node.operands[2].id], MapOp::select) &&
           node.type.elements() >= kMinBeats * chip.core.count * chip.core.vector.lanes;
  };
  if (std::ranges::none_of(nodes, follows_select)) return {};
  const std::vector<Use> uses = find_uses(graph, {});
  KnownIntegers known(graph);
  std::map<int, Assignment> found;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const ir::Node& node = nodes[id];
    if (!follows_select(node) || !uses[id].is_live) continue;
    const int old = node.operands[2].id;
    if (!uses[old].is_kept || !as_assignment(graph, known, nodes[old])) continue;
    const std::optional<Assignment> own = as_assignment(graph, known, node);
    if (!own) continue;
    const int64_t length = node.type.shape[own->axis];
    if (length >= kMinPositions && own->position >= 0 && own->position < length) found[id] = *own;
  }
  return found;
}

Value add_assignment(Graph& graph, const ir::Node& select, Assignment assignment) {
  const auto [axis, position] = assignment;
  Shape shape = select.type.shape;
  shape[axis] = 1;
  std::vector<AffineIndex> index = identity_index(shape.size());
  index[axis].offset = position;
  const Value row = graph.view(select.operands[1], shape, index);
  const Value place = graph.constant(static_cast<double>(position), {DType::int32, {1}});
  const auto [to_front, back] = front_orders(shape.size(), axis);
  const Value target = graph.permute(select.operands[2], to_front);
  return graph.permute(graph.scatter(ScatterOp::set, target, place, graph.permute(row, to_front)),
                       back);
}

}  // namespace tilery::compiler
