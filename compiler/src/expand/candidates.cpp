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

Shape with_group(Shape shape, int64_t group) {
  shape.insert(shape.end() - 1, group);
  return shape;
}

}  // namespace

Candidates::Candidates(const Graph& from, const std::vector<Value>& placed, Graph& to,
                       const TopChain& chain, Value chosen)
    : from_(from),
      placed_(placed),
      to_(to),
      chain_(chain),
      source_(chain.top),
      shape_(with_group(to.type(chosen).shape, chain.group)) {
  chosen_ = to_.broadcast(to_.reshape(chosen, with_group(to.type(chosen).shape, 1)), shape_);
  Shape row(shape_.size(), 1);
  row.back() = shape_.back();
  position_ = to_.iota(std::ssize(row) - 1, {DType::int32, row});
}

Candidates::Candidates(const Graph& from, const std::vector<Value>& placed, Graph& to,
                       const TopChain& chain, Value join, Value values)
    : from_(from),
      placed_(placed),
      to_(to),
      chain_(chain),
      source_(join),
      shape_(with_group(from.type(chain.top).shape, 1)) {
  shape_.back() = to_.type(values).shape.back();
  chosen_ = to_.constant(1, {DType::boolean, shape_});
  position_ = to_.reshape(values, with_group(to_.type(values).shape, 1));
}

std::optional<Candidates::Cases> Candidates::evaluate(Value value, int depth) {
  if (value == source_) return Cases{position_};
  if (const auto found = known_.find(value.id); found != known_.end()) return found->second;
  if (depth == kMaxEvaluationDepth) return std::nullopt;
  if (const auto passed = chain_.passed.find(value.id); passed != chain_.passed.end())
    return evaluate(passed->second, depth + 1);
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
  // The sort's axes, with as many places as the node has, and then those of a group.
  Shape frame = from_.type(chain_.top).shape;
  const int64_t tops = from_.type(chain_.top).elements();
  const bool is_grouped = node.type.elements() == tops * chain_.group;
  if (!is_grouped) frame.back() = node.type.elements() / (tops / frame.back());
  frame.push_back(is_grouped ? chain_.group : 1);
  Shape shape = frame;
  for (const auto& [own, sorts] : reshape_groups(node.type.shape, frame)) {
    if (std::ranges::any_of(own, [&](size_t axis) { return contains(varying, axis); })) continue;
    for (const size_t axis : own) narrow.type.shape[axis] = 1;
    for (const size_t axis : sorts) shape[axis] = 1;
  }
  std::swap(shape.end()[-2], shape.back());
  if (shape.back() > 1 || shape.end()[-2] > shape_.end()[-2]) return std::nullopt;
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
                               : !is_for_each_key(to_.type(cases->yes).shape);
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
  if (is_map(node, MapOp::select) && is_for_each_key(to_.type(yes[0]).shape) &&
      !is_for_each_key(common_shape({yes[1], yes[2]}))) {
    return Cases{yes[1], to_.broadcast(yes[0], shape_), yes[2]};
  }
  return Cases{map_side(node, yes, std::nullopt, true)};
}

std::optional<Candidates::Cases> Candidates::gathered(const ir::Node& node, int depth) {
  const Value table = placed_[node.operands[0].id];
  const Value indices = node.operands[1];
  const TensorType type = to_.type(table);
  if (type.rank() != 1 || type.elements() == 0) return std::nullopt;
  if (source_ == chain_.top) {
    extra_lookups_ -= node.type.elements();
    Shape keys = shape_;
    keys.end()[-2] = 1;
    if (type.elements() * chain_.group == to_.type(chosen_).elements() &&
        node.type.shape.back() == from_.type(source_).shape.back()) {
      const std::optional<RowIndices> rows = as_row_indices(from_, indices, type.elements());
      if (rows && rows->positions &&
          unwidened(from_, *rows->positions) == unwidened(from_, source_)) {
        return Cases{to_.reshape(table, keys)};
      }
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

Candidates::Marks Candidates::marks(Value positions, std::optional<Value> test, bool side) {
  const bool are_keys = source_ == chain_.top && unwidened(to_, positions) == position_;
  Shape own = to_.type(positions).shape;
  Shape all = shape_;
  Value chosen = flags(test, side);
  // Candidates that have one position are taken together.
  for (const int64_t axis : {std::ssize(all) - 1, std::ssize(all) - 2}) {
    if (own[axis] == all[axis]) continue;
    all[axis] = 1;
    chosen = to_.reshape(to_.reduce(ReduceOp::max, chosen, {axis}), all);
  }
  for (Shape* shape : {&own, &all}) {
    shape->end()[-2] *= shape->back();
    shape->pop_back();
  }
  return {to_.reshape(guarded(positions, test, side, 0), own), to_.reshape(chosen, all), are_keys};
}

bool Candidates::is_for_each_key(Shape shape) const {
  shape.end()[-2] = shape_.end()[-2];
  return shape == shape_;
}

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
