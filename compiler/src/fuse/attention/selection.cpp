#include "fuse/attention/selection.hpp"

#include <algorithm>
#include <utility>

#include "fuse/attention/mask.hpp"
#include "graph/queries.hpp"
#include "graph/row_indices.hpp"

namespace tilery::compiler {
namespace {

constexpr double kMovesOfAGathered = 3;  // it is read, written and read

std::optional<Selection> as_selection(const Graph& graph, const Trace& trace, int leaf) {
  const Element& mask = trace.leaves[leaf];
  const ir::Node& node = graph.nodes()[mask.value.id];
  if (!is<ir::Scatter>(node) || node.type.rank() != 1 || node.type.elements() > kLargestIndex ||
      constant_of(graph, node.operands[0]) != 0 || constant_of(graph, node.operands[2]) != 1) {
    return std::nullopt;
  }
  const TensorType& type = graph.type(node.operands[1]);
  if (type.rank() == 0 || type.elements() == 0 || type.elements() > kLargestIndex) return {};
  const auto rows = as_row_indices(graph, node.operands[1], node.type.elements());
  AffineIndex row = mask.index[0];
  if (!rows || rows->stride < trace.extents[Attention::kKeyAxis] || row.offset != 0 ||
      std::exchange(row.steps[Attention::kKeyAxis], 0) != 1) {
    return std::nullopt;
  }
  for (int64_t& step : row.steps) {
    if (step % rows->stride != 0) return std::nullopt;
    step /= rows->stride;
  }
  return Selection{leaf, node.operands[1], type.shape.back(), rows->stride, row};
}

}  // namespace

double selected_share(const Graph& graph, const Trace& trace, const Attention& attention) {
  const int64_t keys = trace.extents[Attention::kKeyAxis];
  int64_t count = keys;
  for (const int term : read_mask(trace.expression, attention.score, trace.extents).flags) {
    const auto found = as_selection(graph, trace, trace.expression[term].access.buffer);
    if (found) count = std::min(count, found->count);
  }
  return count < keys ? static_cast<double>(count) / static_cast<double>(keys) : 1;
}

std::optional<Selection> find_selection(const Graph& graph, const Trace& trace,
                                        const Attention& attention) {
  const Expression& terms = trace.expression;
  for (const int term : read_mask(terms, attention.score, trace.extents).flags) {
    const std::optional<Selection> found = as_selection(graph, trace, terms[term].access.buffer);
    if (!found || found->count < 2) continue;
    const auto elements = [&](AxisSet axes, int64_t keys) {
      auto count = static_cast<double>(keys);
      for (size_t axis = Attention::kKeyAxis + 1; axis < trace.extents.size(); ++axis) {
        if (contains(axes, axis)) count *= static_cast<double>(trace.extents[axis]);
      }
      return count;
    };
    double whole = 0;
    double gathered = 0;
    for (const Term& load : terms.terms()) {
      const AxisSet axes = load.access.axes();
      if (load.kind != Term::Kind::load || !contains(axes, Attention::kKeyAxis)) continue;
      whole += elements(axes, trace.extents[Attention::kKeyAxis]);
      gathered += elements(axes | axes_of(found->row.steps), found->count);
    }
    if (kMovesOfAGathered * gathered <= whole) return found;
  }
  return std::nullopt;
}

}  // namespace tilery::compiler
