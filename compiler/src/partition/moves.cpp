#include "partition/moves.hpp"

#include <algorithm>

#include "expand/rewrites.hpp"
#include "graph/building.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// With the axis as rounds, `units` and a block. The units come first.
Value units_first(Graph& graph, Value value, int64_t axis, int64_t units, int64_t block) {
  Shape shape = graph.type(value).shape;
  const int64_t rounds = shape[axis] / (units * block);
  shape[axis] = block;
  shape.insert(shape.begin() + axis, {rounds, units});
  return graph.permute(graph.reshape(value, shape), front_orders(shape.size(), axis + 1).first);
}

/// Its inverse, for any number of units.
Value units_within(Graph& graph, Value value, int64_t axis) {
  value = graph.permute(value, front_orders(graph.type(value).shape.size(), axis + 1).second);
  Shape shape = graph.type(value).shape;
  shape[axis] *= shape[axis + 1] * shape[axis + 2];
  shape.erase(shape.begin() + axis + 1, shape.begin() + axis + 3);
  return graph.reshape(value, shape);
}

/// From the parts' tensors along a first axis, to each one's rounds and what it has of a round.
Value with_rounds(Graph& graph, Value parts, int64_t axis, int64_t held) {
  Shape shape = graph.type(parts).shape;
  shape[axis + 1] /= held;
  shape.insert(shape.begin() + axis + 2, held);
  return graph.reshape(parts, shape);
}

}  // namespace

Value by_part(Graph& graph, Value whole, ShardSpec spec, int64_t ways) {
  Shape shape = graph.type(whole).shape;
  shape[spec.axis] /= ways;
  shape.insert(shape.begin(), ways);
  return graph.reshape(units_first(graph, whole, spec.axis, ways, spec.block), shape);
}

Value from_parts(Graph& graph, Value parts, ShardSpec spec) {
  return units_within(graph, with_rounds(graph, parts, spec.axis, spec.block), spec.axis);
}

Value Moves::collective(ir::Collective::Kind kind, Value operand) {
  TensorType type = graph_.type(operand);
  if (kind == ir::Collective::all_gather) type.shape.insert(type.shape.begin(), digit_.ways);
  if (kind == ir::Collective::reduce_scatter) type.shape.erase(type.shape.begin());
  return graph_.append({ir::Collective{kind, digit_.ways, digit_.stride, digit_.working_chips},
                        {operand, place_},
                        type,
                        graph_.nodes()[operand.id].source});
}

Value Moves::part() {
  if (!part_) {
    const Value above = map_with(graph_, MapOp::div, place_, digit_.stride);
    part_ = map_with(graph_, MapOp::rem, above, digit_.ways);
  }
  return *part_;
}

// As `Split` has them.
Moves::Range Moves::range(ShardSpec spec) {
  if (spec.window >= 0) return windows_[spec.window];
  if (const auto known = ranges_.find(spec.units); known != ranges_.end()) return known->second;
  const auto first_of = [&](Value part) {
    return map_with(graph_, MapOp::div, map_with(graph_, MapOp::mul, part, spec.units),
                    digit_.ways);
  };
  const Value first = first_of(part());
  const Value held = map_with(graph_, MapOp::min, first, spec.units - spec.held(digit_.ways));
  return ranges_[spec.units] = {held, first, first_of(map_with(graph_, MapOp::add, part(), 1))};
}

Value Moves::spread_like(Value value, Value like) {
  const TensorType type = graph_.type(like);
  return graph_.broadcast(as_type(graph_, value, type.dtype), type.shape);
}

Value Moves::with_scalar(MapOp op, Value value, Value scalar) {
  return graph_.map(op, {value, spread_like(scalar, value)});
}

Value Moves::along(Value vector, int64_t axis, const Shape& shape) {
  AffineIndex index{0, Shape(shape.size())};
  index.steps[axis] = 1;
  return graph_.view(vector, shape, {index});
}

Value Moves::rows_like(Value leading, const Shape& shape) {
  std::vector<AffineIndex> index = identity_index(shape.size());
  index.resize(graph_.type(leading).shape.size());
  return graph_.view(leading, shape, index);
}

Value Moves::keep_rows(Value keeps, Value value) {
  const TensorType type = graph_.type(value);
  return graph_.map(MapOp::select, {rows_like(keeps, type.shape), value, graph_.constant(0, type)});
}

Value Moves::positions(ShardSpec spec, int64_t length) {
  const int64_t round = spec.units * spec.block;
  const int64_t held = spec.held(digit_.ways) * spec.block;
  const Value own = graph_.iota(0, {DType::int32, {length / round * held}});
  if (spec.is_routed) {
    const Value ranks = route(spec.window).ranks;
    if (length == spec.units) return ranks;
    const Value unit = map_with(graph_, MapOp::div, own, spec.block);
    const int64_t count = spec.held(digit_.ways);
    const Value rounds =
        map_with(graph_, MapOp::mul, map_with(graph_, MapOp::div, unit, count), spec.units);
    const Value rank = graph_.gather(ranks, map_with(graph_, MapOp::rem, unit, count));
    const Value first =
        map_with(graph_, MapOp::mul, graph_.map(MapOp::add, {rounds, rank}), spec.block);
    return graph_.map(MapOp::add, {first, map_with(graph_, MapOp::rem, own, spec.block)});
  }
  const Value first = map_with(graph_, MapOp::mul, range(spec).first_held, spec.block);
  if (length == round && spec.window < 0) return with_scalar(MapOp::add, own, first);
  const Value within = with_scalar(MapOp::add, map_with(graph_, MapOp::rem, own, held), first);
  const Value rounds = map_with(graph_, MapOp::div, own, held);
  return graph_.map(MapOp::add, {map_with(graph_, MapOp::mul, rounds, round),
                                 map_with(graph_, MapOp::min, within, round - 1)});
}

Value Moves::own_part(Value whole, ShardSpec spec) {
  const Value units = positions(spec.along(0, 1), spec.units);
  const Shape shape = graph_.type(whole).shape;
  if (spec.axis == 0 && shape[0] == spec.units) return graph_.gather(whole, units);
  const Value all = units_first(graph_, whole, spec.axis, spec.units, spec.block);
  return units_within(graph_, graph_.gather(all, units), spec.axis);
}

Value Moves::gathered(Value own, ShardSpec spec, const TensorType& type) {
  if (spec.window >= 0) {
    const int64_t rows = type.shape[spec.axis];
    const auto [to_front, back] = front_orders(type.shape.size(), spec.axis);
    const Value mine = picked(graph_.permute(own, to_front), spec.along(0), rows,
                              graph_.iota(0, {DType::int32, {rows}}));
    const DType wide = is_fp8(type.dtype)             ? DType::bf16
                       : type.dtype == DType::boolean ? DType::uint8
                                                      : type.dtype;
    const Value all = summed(as_type(graph_, mine, wide), {});
    return graph_.permute(as_type(graph_, all, type.dtype), back);
  }
  const Value parts = collective(ir::Collective::all_gather, own);
  if (spec.is_even(digit_.ways)) return from_parts(graph_, parts, spec);

  const int64_t held = spec.held(digit_.ways);
  Value all = units_first(graph_, parts, spec.axis + 1, held, spec.block);
  Shape shape = graph_.type(all).shape;
  shape[1] *= held;
  shape.erase(shape.begin());
  all = graph_.reshape(all, shape);  // by the unit that a part holds, and then by the part
  const Value unit = graph_.iota(0, {DType::int32, {spec.units}});
  const auto scaled = [&](Value value, int64_t times, int64_t plus, int64_t over) {
    const Value sum =
        map_with(graph_, MapOp::add, map_with(graph_, MapOp::mul, value, times), plus);
    return map_with(graph_, MapOp::div, sum, over);
  };
  const Value owner = scaled(unit, digit_.ways, digit_.ways - 1, spec.units);
  const Value first =
      map_with(graph_, MapOp::min, scaled(owner, spec.units, 0, digit_.ways), spec.units - held);
  const Value within = graph_.map(MapOp::sub, {unit, first});
  const Value row =
      graph_.map(MapOp::add, {map_with(graph_, MapOp::mul, within, digit_.ways), owner});
  return units_within(graph_, graph_.gather(all, row), spec.axis);
}

Value Moves::summed(Value partial, ShardSpec spec) {
  if (spec.is_sharded() && spec.is_even(digit_.ways)) {
    return collective(ir::Collective::reduce_scatter, by_part(graph_, partial, spec, digit_.ways));
  }
  const Value sum = collective(ir::Collective::all_reduce, partial);
  return spec.is_whole() ? sum : own_part(sum, spec);
}

Value Moves::exchanged(Value own, ShardSpec from, ShardSpec to) {
  const Value pieces = by_part(graph_, own, to, digit_.ways);
  return from_parts(graph_, collective(ir::Collective::all_to_all, pieces), from);
}

Value Moves::masked(Value own, ShardSpec spec, double fill) {
  if (spec.is_even(digit_.ways) || spec.is_routed) return own;
  const TensorType type = graph_.type(own);
  const Range mine = range(spec);
  const Value position = graph_.iota(0, {DType::int32, {type.shape[spec.axis]}});
  const Value held =
      map_with(graph_, MapOp::rem, map_with(graph_, MapOp::div, position, spec.block),
               spec.held(digit_.ways));
  const Value unit = with_scalar(MapOp::add, held, mine.first_held);
  const Value counts = graph_.map(
      MapOp::bit_and, {graph_.map(MapOp::le, {spread_like(mine.first_owned, unit), unit}),
                       with_scalar(MapOp::lt, unit, mine.end_owned)});
  return graph_.map(MapOp::select,
                    {along(counts, spec.axis, type.shape), own, graph_.constant(fill, type)});
}

Value Moves::counted_once(Value whole) {
  return keep_rows(map_with(graph_, MapOp::eq, part(), 0), whole);
}

}  // namespace tilery::compiler
