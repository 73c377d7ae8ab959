#include "associate/summands.hpp"

#include <algorithm>
#include <bit>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kMaxSummands = 4;
constexpr int kMaxSteps = 100;

/// The number that all the value's elements are, if it is a constant or a plain view of one.
std::optional<double> uniform(const Graph& graph, Value value) {
  const ir::Node& node = graph.nodes()[value.id];
  if (const auto* constant = std::get_if<ir::Constant>(&node.primitive)) return constant->value;
  const bool repeats = only_moves(node) && graph.type(node.operands[0]).rank() == 0;
  return repeats ? uniform(graph, node.operands[0]) : std::nullopt;
}

/// Every axis stays as it is, until the caller says otherwise.
Substitution keeping_axes(const Summand& summand, const Shape& extents) {
  Substitution change(summand.extents.size(), extents);
  for (size_t axis = 0; axis < summand.extents.size(); ++axis) change.rename(axis, axis);
  return change;
}

Summand substituted(Summand summand, const Substitution& change) {
  summand.extents = change.extents;
  summand.result = change.apply(summand.result);
  for (Element* element : {&summand.other, &summand.source}) {
    for (AffineIndex& index : element->index) index = change.apply(index);
  }
  return summand;
}

Summand with_split(const Summand& summand, AxisSplit split) {
  Shape extents = summand.extents;
  extents[split.axis] /= split.inner;
  extents.push_back(split.inner);
  Substitution change = keeping_axes(summand, extents);
  change.old_axes[split.axis].steps[split.axis] = split.inner;
  change.rename(split.axis, extents.size() - 1);
  return substituted(summand, change);
}

/// One for each part of a concatenation that it meets. None unless they lie along a summed axis.
std::vector<Summand> by_parts(const Graph& graph, const Summand& summand, const ir::Node& node) {
  const int64_t joined = std::get<ir::Concatenate>(node.primitive).axis;
  const AffineIndex& index = summand.source.index[joined];
  if (!std::has_single_bit(axes_of(index.steps))) return {};
  const size_t axis = std::countr_zero(axes_of(index.steps));
  if (index.steps[axis] != 1 || summand.result.steps[axis] != 0) return {};
  std::vector<Summand> parts;
  int64_t start = -index.offset;
  for (const Value part : node.operands) {
    const int64_t first = std::max<int64_t>(start, 0);
    start += graph.type(part).shape[joined];
    Shape extents = summand.extents;
    extents[axis] = std::min(start, extents[axis]) - first;
    if (extents[axis] <= 0) continue;
    Substitution change = keeping_axes(summand, extents);
    change.old_axes[axis].offset = first;
    parts.push_back(substituted(summand, change));
  }
  return parts;
}

/// Those that stand for it one node further back, or with axes that can go there. None if it fails.
std::vector<Summand> step_back(const Graph& graph, Summand summand) {
  const ir::Node& node = graph.nodes()[summand.source.value.id];
  const std::vector<Value>& operands = node.operands;
  const auto from = [&](size_t operand, double scale) {
    Summand each = summand;
    each.source.value = operands[operand];
    each.scale *= scale;
    return each;
  };
  if (is_map(node, MapOp::cast)) return {from(0, 1)};
  if (is_map(node, MapOp::add)) return {from(0, 1), from(1, 1)};
  if (is_map(node, MapOp::sub)) return {from(0, 1), from(1, -1)};
  for (size_t i = 0; i < 2 && is_map(node, MapOp::mul); ++i) {
    if (const std::optional<double> scale = uniform(graph, operands[i]))
      return {from(1 - i, *scale)};
  }
  std::vector<AxisSplit> splits;
  if (std::optional<Element> source = source_of(graph, summand.source, summand.extents, splits)) {
    summand.source = std::move(*source);
    return {summand};
  }
  if (is<ir::Concatenate>(node)) return by_parts(graph, summand, node);
  if (splits.empty() || summand.extents.size() == Graph::kMaxRank) return {};
  return {with_split(summand, splits[0])};
}

Summand whole_contraction(const Graph& graph, const ir::Node& node, size_t side) {
  const auto& equation = std::get<ir::Contract>(node.primitive);
  std::string letters = equation.result;
  Summand summand{.extents = node.type.shape};
  for (size_t d = 0; d < equation.lhs.size(); ++d) {
    if (letters.find(equation.lhs[d]) != std::string::npos) continue;
    letters += equation.lhs[d];
    summand.extents.push_back(graph.type(node.operands[0]).shape[d]);
  }
  const auto index_of = [&](const std::string& own) {
    std::vector<AffineIndex> index(own.size(), {0, Shape(letters.size())});
    for (size_t d = 0; d < own.size(); ++d) {
      const size_t axis = letters.find(own[d]);
      index[d].steps[axis] = summand.extents[axis] > 1 ? 1 : 0;
    }
    return index;
  };
  summand.result = flattened(index_of(equation.result), node.type.shape, letters.size());
  summand.source = {node.operands[side], index_of(side == 0 ? equation.lhs : equation.rhs)};
  summand.other = {node.operands[1 - side], index_of(side == 0 ? equation.rhs : equation.lhs)};
  return summand;
}

}  // namespace

bool is_linear(const Graph& graph, const ir::Node& node) {
  const auto is_uniform = [&](Value operand) { return uniform(graph, operand).has_value(); };
  return is_float(node.type.dtype) &&
         (is<ir::View, ir::Reshape, ir::Concatenate>(node) ||
          is_map(node, MapOp::cast, MapOp::add, MapOp::sub) ||
          (is_map(node, MapOp::mul) && std::ranges::any_of(node.operands, is_uniform)));
}

std::optional<std::vector<Summand>> find_summands(const Graph& graph, Value contraction,
                                                  size_t side, const std::set<int>& between) {
  std::vector<Summand> summands = {whole_contraction(graph, graph.nodes()[contraction.id], side)};
  if (summands[0].extents.size() > Graph::kMaxRank) return std::nullopt;
  const DType dtype = graph.type(summands[0].source.value).dtype;
  for (int steps = 0; steps < kMaxSteps && summands.size() <= kMaxSummands; ++steps) {
    const auto open = std::ranges::find_if(
        summands, [&](const Summand& each) { return between.contains(each.source.value.id); });
    if (open == summands.end()) return summands;
    const DType held = graph.type(open->source.value).dtype;
    const std::vector<Summand> next = step_back(graph, *open);
    if (next.empty() || (held != dtype && held != DType::fp32)) break;
    summands.insert(summands.erase(open), next.begin(), next.end());
  }
  return std::nullopt;
}

}  // namespace tilery::compiler
