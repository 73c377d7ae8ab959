#include "fuse/attention/selection.hpp"

#include <algorithm>
#include <cmath>

#include "fuse/attention/mask.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

constexpr double kMovesOfAGathered = 3;  // it is read, written and read
constexpr int kMaxIndexDepth = 12;
constexpr int64_t kLargestIndex = int64_t{1} << 30;

std::optional<int64_t> whole_constant(const Graph& graph, Value value) {
  const ir::Node& node = graph.nodes()[value.id];
  if (is<ir::Reshape>(node)) return whole_constant(graph, node.operands[0]);
  const auto* constant = std::get_if<ir::Constant>(&node.primitive);
  if (constant == nullptr || std::abs(constant->value) > kLargestIndex) return std::nullopt;
  return static_cast<int64_t>(constant->value);
}

/// Each element is `sum(steps * index)` plus a number from 0 to `slack`.
struct Spread {
  Shape steps;
  int64_t slack = 0;
};

/// N, if the node is `0 <= x && x < N ? x : 0`, as front ends check an index.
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
  auto greatest = static_cast<double>(spread.slack);
  for (size_t d = 0; d < spread.steps.size(); ++d) {
    spread.steps[d] = first->steps[d] * scale + second->steps[d];
    greatest += static_cast<double>(spread.steps[d]) * static_cast<double>(node.type.shape[d]);
  }
  return greatest <= kLargestIndex ? std::optional(spread) : std::nullopt;
}

/// How far apart the rows of indices into `places` are, if each is sure to keep to its own.
std::optional<int64_t> row_stride(const Graph& graph, Value indices, int64_t places) {
  const TensorType& type = graph.type(indices);
  const int64_t rows = type.elements() / type.shape.back();
  if (rows == 1) return places;
  Value given;
  // A negative index is an error, wherever it would have led.
  const ir::Node& node = graph.nodes()[indices.id];
  if (is_map(node, MapOp::select) && whole_constant(graph, node.operands[2]).value_or(0) < 0) {
    given = node.operands[0];
  }
  const std::optional<Spread> spread = spread_of(graph, indices, given, kMaxIndexDepth);
  const int64_t stride = places / rows;
  if (!spread || places % rows != 0 || spread->slack >= stride || spread->steps.back() != 0) {
    return std::nullopt;
  }
  int64_t step = stride;
  for (size_t d = type.shape.size() - 1; d-- > 0; step *= type.shape[d]) {
    if (type.shape[d] > 1 && spread->steps[d] != step) return std::nullopt;
  }
  return stride;
}

std::optional<Selection> as_selection(const Graph& graph, const Trace& trace, int leaf) {
  const Element& mask = trace.leaves[leaf];
  const ir::Node& node = graph.nodes()[mask.value.id];
  if (!is<ir::Scatter>(node) || node.type.rank() != 1 || node.type.elements() > kLargestIndex ||
      whole_constant(graph, node.operands[0]) != 0 ||
      whole_constant(graph, node.operands[2]) != 1) {
    return std::nullopt;
  }
  const TensorType& type = graph.type(node.operands[1]);
  if (type.rank() == 0 || type.elements() == 0 || type.elements() > kLargestIndex) return {};
  const std::optional<int64_t> stride = row_stride(graph, node.operands[1], node.type.elements());
  AffineIndex row = mask.index[0];
  if (!stride || *stride < trace.extents[Attention::kKeyAxis] || row.offset != 0 ||
      std::exchange(row.steps[Attention::kKeyAxis], 0) != 1) {
    return std::nullopt;
  }
  for (int64_t& step : row.steps) {
    if (step % *stride != 0) return std::nullopt;
    step /= *stride;
  }
  return Selection{leaf, node.operands[1], type.shape.back(), *stride, row};
}

}  // namespace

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
