#include "expand/candidates.hpp"

#include <algorithm>

#include "graph/queries.hpp"
#include "graph/row_indices.hpp"
#include "kernel/fragment.hpp"
#include "lanes/lane_math.hpp"

namespace tilery::compiler {
namespace {

// Of the recursion. A binary search takes under ten levels for each bit.
constexpr int kMaxEvaluationDepth = 500;

}  // namespace

Candidates::Candidates(const Graph& from, const std::vector<Value>& placed, Graph& to, Value top,
                       Value chosen)
    : from_(from),
      placed_(placed),
      to_(to),
      top_(top),
      chosen_(chosen),
      shape_(to.type(chosen).shape) {
  Shape row(shape_.size(), 1);
  row.back() = shape_.back();
  position_ = to_.iota(std::ssize(row) - 1, {DType::int32, row});
}

std::optional<Candidates::Cases> Candidates::evaluate(Value value, int depth) {
  if (value == top_) return Cases{position_};
  if (const auto found = known_.find(value.id); found != known_.end()) return found->second;
  if (depth == kMaxEvaluationDepth) return std::nullopt;
  const ir::Node& node = from_.nodes()[value.id];
  return known_[value.id] = is<ir::Reshape>(node)  ? evaluate(node.operands[0], depth + 1)
                            : is<ir::Map>(node)    ? mapped(node, depth + 1)
                            : is<ir::Gather>(node) ? gathered(node, depth + 1)
                                                   : leaf(node);
}

std::optional<Candidates::Cases> Candidates::leaf(const ir::Node& node) {
  AxisSet varying = 0;
  if (const auto* iota = std::get_if<ir::Iota>(&node.primitive)) {
    varying = only(iota->axis);
  } else if (const auto* view = std::get_if<ir::View>(&node.primitive)) {
    for (const AffineIndex& index : view->index) varying |= axes_of(index.steps);
  } else if (!is<ir::Constant>(node)) {
    return std::nullopt;
  }
  ir::Node narrow = node;
  Shape shape = from_.type(top_).shape;
  for (const auto& [own, sorts] : reshape_groups(node.type.shape, from_.type(top_).shape)) {
    if (std::ranges::any_of(own, [&](size_t axis) { return contains(varying, axis); })) continue;
    for (const size_t axis : own) narrow.type.shape[axis] = 1;
    for (const size_t axis : sorts) shape[axis] = 1;
  }
  if (shape.back() > 1) return std::nullopt;
  for (Value& operand : narrow.operands) operand = placed_[operand.id];
  return Cases{to_.reshape(to_.append(std::move(narrow)), shape)};
}

std::optional<Candidates::Cases> Candidates::mapped(const ir::Node& node, int depth) {
  std::vector<Cases> operands;
  std::optional<Value> test;
  bool keeps_cases = true;
  for (const Value operand : node.operands) {
    const std::optional<Cases> cases = evaluate(operand, depth);
    if (!cases) return std::nullopt;
    operands.push_back(*cases);
    keeps_cases &= cases->test ? test.value_or(*cases->test) == *cases->test
                               : to_.type(cases->yes).shape != shape_;
    if (cases->test) test = cases->test;
  }
  std::vector<Value> yes;
  std::vector<Value> no;
  for (const Cases& each : operands) {
    yes.push_back(keeps_cases ? each.yes : merged(each));
    no.push_back(each.test ? each.no : each.yes);
  }
  if (test && keeps_cases) {
    return Cases{map_side(node, yes, test, true), test, map_side(node, no, test, false)};
  }
  if (is_map(node, MapOp::select) && to_.type(yes[0]).shape == shape_ &&
      common_shape({yes[1], yes[2]}) != shape_) {
    return Cases{yes[1], yes[0], yes[2]};
  }
  return Cases{map_side(node, yes, std::nullopt, true)};
}

std::optional<Candidates::Cases> Candidates::gathered(const ir::Node& node, int depth) {
  const Value table = placed_[node.operands[0].id];
  const Value indices = node.operands[1];
  const TensorType type = to_.type(table);
  if (type.rank() != 1 || type.elements() == 0) return std::nullopt;
  extra_lookups_ -= node.type.elements();
  if (type.elements() == to_.type(chosen_).elements() &&
      node.type.shape.back() == from_.type(top_).shape.back()) {
    const std::optional<RowIndices> rows = as_row_indices(from_, indices, type.elements());
    if (rows && rows->positions && unwidened(from_, *rows->positions) == unwidened(from_, top_)) {
      return Cases{to_.reshape(table, shape_)};
    }
  }
  std::optional<Cases> cases = evaluate(indices, depth);
  if (!cases) return std::nullopt;
  const auto look_up = [&](Value index, bool side) {
    extra_lookups_ += to_.type(index).elements();
    return to_.gather(table, guarded(index, cases->test, side, 0));
  };
  cases->yes = look_up(cases->yes, true);
  if (cases->test) cases->no = look_up(cases->no, false);
  return cases;
}

Value Candidates::map_side(const ir::Node& node, const std::vector<Value>& operands,
                           std::optional<Value> test, bool side) {
  const MapOp op = std::get<ir::Map>(node.primitive).op;
  const bool may_fault = can_overflow(op, to_.type(operands[0]).dtype, node.type.dtype) ||
                         (is_map(node, MapOp::div, MapOp::rem) && !is_float(node.type.dtype));
  ir::Node own{node.primitive, {}, {node.type.dtype, common_shape(operands)}, node.source};
  for (Value operand : operands) {
    if (to_.type(operand).shape != own.type.shape) operand = to_.broadcast(operand, own.type.shape);
    own.operands.push_back(may_fault ? guarded(operand, test, side, 1) : operand);
  }
  return to_.append(std::move(own));
}

Value Candidates::flags(std::optional<Value> test, bool side) {
  if (!test) return chosen_;
  const auto [entry, is_new] = needed_.try_emplace({test->id, side, {}});
  if (is_new)
    entry->second =
        to_.map(MapOp::bit_and, {chosen_, side ? *test : to_.map(MapOp::bit_not, {*test})});
  return entry->second;
}

Value Candidates::guarded(Value value, std::optional<Value> test, bool side, double harmless) {
  const TensorType type = to_.type(value);
  // Every row has a chosen candidate.
  if (!test && type.shape.back() == 1) return value;
  const auto [entry, is_new] = needed_.try_emplace({test.value_or(Value{}).id, side, type.shape});
  if (is_new) {
    Shape axes;
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (type.shape[axis] == 1) axes.push_back(axis);
    }
    const Value all = flags(test, side);
    entry->second =
        axes.empty() ? all : to_.reshape(to_.reduce(ReduceOp::max, all, axes), type.shape);
  }
  return to_.map(MapOp::select, {entry->second, value, to_.constant(harmless, type)});
}

bool Candidates::is_position(Value value) const { return unwidened(to_, value) == position_; }

Shape Candidates::common_shape(const std::vector<Value>& values) const {
  Shape shape(shape_.size(), 1);
  for (const Value value : values) {
    std::ranges::transform(shape, to_.type(value).shape, shape.begin(), std::ranges::max);
  }
  return shape;
}

Value Candidates::merged(const Cases& cases) {
  if (!cases.test) return cases.yes;
  return to_.map(MapOp::select,
                 {*cases.test, to_.broadcast(cases.yes, shape_), to_.broadcast(cases.no, shape_)});
}

}  // namespace tilery::compiler
