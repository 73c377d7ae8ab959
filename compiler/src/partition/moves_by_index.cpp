// The part of `Moves` that gathers from, and scatters to, a table whose rows are sharded.
#include "graph/building.hpp"
#include "partition/moves.hpp"

namespace tilery::compiler {

// An index outside the table is here on every part, and stays outside, so that it still faults.
Moves::Found Moves::find(Value indices, ShardSpec spec, int64_t rows, bool only_owned) {
  const auto with = [&](MapOp op, Value value, int64_t constant) {
    const bool is_idle = (op == MapOp::div || op == MapOp::mul) && constant == 1;
    return is_idle ? value : map_with(graph_, op, value, constant);
  };
  const Range mine = range(spec);
  const int64_t held = spec.held(digit_.ways);
  const int64_t round = spec.units * spec.block;
  const Value index = with(MapOp::max, with(MapOp::min, indices, rows - 1), 0);
  const Value within = rows == round ? index : with(MapOp::rem, index, round);
  const Value unit = with(MapOp::div, within, spec.block);
  const Value first = only_owned ? mine.first_owned : mine.first_held;
  const Value end = only_owned ? mine.end_owned : with(MapOp::add, mine.first_held, held);
  const Value is_here = graph_.map(
      MapOp::bit_and,
      {graph_.map(MapOp::le, {spread_like(first, unit), unit}), with_scalar(MapOp::lt, unit, end)});
  Value row = with_scalar(MapOp::sub, within, with(MapOp::mul, mine.first_held, spec.block));
  if (rows > round) {
    row = graph_.map(MapOp::add,
                     {row, with(MapOp::mul, with(MapOp::div, index, round), held * spec.block)});
  }
  const Value is_outside = graph_.map(MapOp::ne, {index, indices});
  return {graph_.map(MapOp::select, {is_outside, indices, keep_rows(is_here, row)}),
          graph_.map(MapOp::bit_or, {is_here, is_outside})};
}

Value Moves::picked(Value own, ShardSpec spec, int64_t rows, Value indices) {
  if (spec.is_routed) {
    TensorType all = graph_.type(own);
    all.shape[0] = rows;
    const Value zeros = graph_.constant(0, all);
    return graph_.gather(graph_.scatter(ScatterOp::set, zeros, positions(spec, rows), own),
                         indices);
  }
  const Found found = find(indices, spec, rows, true);
  return keep_rows(found.is_here, graph_.gather(own, found.row));
}

// A scatter cannot leave an update out. So in place of another part's it repeats the last of its
// own, or if it has none, writes its first row as that is.
Value Moves::scattered(ScatterOp op, Value own, ShardSpec spec, int64_t rows, Value indices,
                       Value updates) {
  Shape shape = graph_.type(own).shape;
  shape[0] = graph_.type(indices).elements();
  const Found found = find(graph_.reshape(indices, {shape[0]}), spec, rows, false);
  updates = graph_.reshape(updates, shape);
  if (op == ScatterOp::add) {
    return graph_.scatter(op, own, found.row, keep_rows(found.is_here, updates));
  }
  const TensorType numbers{DType::int32, {shape[0]}};
  const Value number = graph_.iota(0, numbers);
  const Value last = graph_.reduce(ReduceOp::max, keep_rows(found.is_here, number), {0});
  const Value taken = graph_.map(MapOp::select, {found.is_here, number, spread_like(last, number)});
  std::vector<AffineIndex> first_row = identity_index(shape.size());
  first_row[0].steps[0] = 0;
  const Value has_any = rows_like(graph_.reduce(ReduceOp::max, found.is_here, {0}), shape);
  const Value written = graph_.map(
      MapOp::select, {has_any, graph_.gather(updates, taken), graph_.view(own, shape, first_row)});
  return graph_.scatter(op, own, graph_.gather(found.row, taken), written);
}

}  // namespace tilery::compiler
