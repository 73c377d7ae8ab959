// The part of `Moves` that finds which rows of a ragged product are a part's own.
#include "expand/rewrites.hpp"
#include "graph/building.hpp"
#include "partition/moves.hpp"

namespace tilery::compiler {

// The sort is stable, so a part's rows come in the same order among all the rows as by themselves.
void Moves::add_route(int window, Value whole, Value own) {
  const int64_t rows = graph_.type(whole).shape[0];
  const Value ranks = own_part(add_inverse(graph_, whole), ShardSpec::of(0, 1, rows, digit_.ways));
  routes_[window] = {graph_.gather(ranks, own), own};
}

Value Moves::routed_ends(int window, Value ends) {
  const Value ranks = route(window).ranks;
  const Shape pairs = {graph_.type(ends).shape[0], graph_.type(ranks).shape[0]};
  const Value is_before = graph_.map(MapOp::lt, {along(ranks, 1, pairs), along(ends, 0, pairs)});
  return graph_.reduce(ReduceOp::sum, graph_.cast(is_before, DType::int32), {1});
}

Moves::OwnGroups Moves::own_groups(Value ends, ShardSpec groups, int64_t rows) {
  const int64_t count = groups.units * groups.block;
  const int64_t held = groups.held(digit_.ways) * groups.block;
  const Range mine = range(groups);
  const auto in_groups = [&](Value units) {
    return map_with(graph_, MapOp::mul, units, groups.block);
  };
  // With the rows of no group as a last one, which the last part takes.
  const Value all = graph_.view(ends, {count + 1}, {{0, {1}}}, static_cast<double>(rows));
  const Value stops = map_with(graph_, MapOp::max, map_with(graph_, MapOp::min, all, rows), 0);
  const auto stop_before = [&](Value limits) {
    const TensorType pairs{DType::int32, {graph_.type(limits).shape[0], count + 1}};
    const Value is_before =
        graph_.map(MapOp::lt, {graph_.iota(1, pairs), along(limits, 0, pairs.shape)});
    return graph_.reduce(ReduceOp::max, keep_rows(is_before, along(stops, 1, pairs.shape)), {1});
  };
  // One table: where the window starts, where each group that is held stops, and where it ends.
  const Value entry = graph_.iota(0, {DType::int32, {held + 2}});
  const Value end = in_groups(mine.end_owned);
  const Value is_last_part = graph_.cast(map_with(graph_, MapOp::eq, end, count), DType::int32);
  const Value after = with_scalar(MapOp::add, entry, in_groups(mine.first_held));
  const Value of_group =
      with_scalar(MapOp::max, with_scalar(MapOp::min, after, end), in_groups(mine.first_owned));
  const Value table = stop_before(graph_.map(
      MapOp::select, {map_with(graph_, MapOp::eq, entry, held + 1),
                      spread_like(graph_.map(MapOp::add, {end, is_last_part}), entry), of_group}));
  const Value start = graph_.view(table, {}, {{0, {}}});
  windows_.push_back({start, start, graph_.view(table, {}, {{held + 1, {}}})});
  return {static_cast<int>(windows_.size()) - 1,
          with_scalar(MapOp::sub, graph_.view(table, {held + 1}, {{1, {1}}}), start)};
}

}  // namespace tilery::compiler
