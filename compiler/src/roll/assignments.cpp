#include "roll/assignments.hpp"

#include <algorithm>

#include "expand/assignment.hpp"
#include "expand/rewrites.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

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
