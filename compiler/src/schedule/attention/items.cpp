#include "schedule/attention/items.hpp"

#include <algorithm>

#include "price/price.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using tile::Operand;

/// Items go to the cores in zigzag order, which evens out loads that fall steadily. This is the
/// item that `taker` of `takers` has at its turn number `turn`.
constexpr int64_t zigzag_item(int64_t taker, int64_t takers, int64_t turn) {
  return turn * takers + (turn % 2 == 0 ? taker : takers - 1 - taker);
}

}  // namespace

ItemLoops::ItemLoops(const AttentionProblem& problem, const AttentionTiling& tiling,
                     int64_t granule, const arch::ChipSpec& chip, tile::Program& program)
    : rows(tiling.queries),
      problem_(problem),
      tiling_(tiling),
      granule_(granule),
      scalars_(program.scalars) {
  const int64_t items = count_items(problem, tiling);
  const int64_t takers = std::min(items, chip.core.count / tiling.parts);
  program.cores = takers * tiling.parts;
  const auto by_taker = [&](const auto& value) {
    return scalars_.by_core(program.cores,
                            [&](int64_t core) { return value(core / tiling.parts); });
  };
  part = scalars_.by_core(program.cores, [&](int64_t core) { return core % tiling.parts; });
  const int64_t rounds = items / takers;
  const size_t turn =
      program.add_loop({.count = by_taker([&](int64_t taker) {
                          return rounds + (zigzag_item(taker, takers, rounds) < items ? 1 : 0);
                        }),
                        .expected = {{real(ceil_div(items, takers)), real(items) / real(takers)}}});
  scalars_.bound(turn, ceil_div(items, takers));
  item_axis_ = turn;
  each_item = only(turn);
  const Operand first_query = find_place(
      scalars_.mul(scalars_.remainder(scalars_.along(turn), 2),
                   by_taker([&](int64_t taker) { return takers - 1 - 2 * taker; }),
                   scalars_.along(turn, takers, by_taker([](int64_t taker) { return taker; }))));

  const Operand length = find_keys(first_query);
  const bool has_steps = tiling.keys < problem.keys();
  step_axis_ =
      program.add_loop({has_steps ? scalars_.divide(length + (tiling.keys - 1), tiling.keys) : 1});
  scalars_.bound(step_axis_, ceil_div(problem.keys(), tiling.keys));
  each_step = each_item | only(step_axis_);
  keys = scalars_.min(scalars_.along(step_axis_, -tiling.keys, length), tiling.keys);
  expect_steps(takers, program.axes[step_axis_]);
  is_first = scalars_.max(scalars_.along(step_axis_, -1, 1), 0);
}

Operand ItemLoops::find_place(Operand item) {
  const std::vector<ItemAxis> axes = item_axes(problem_, tiling_);
  Shape counts;
  for (const ItemAxis& each : axes) counts.push_back(each.count);
  const std::vector<Operand> numbers = scalars_.digits(item, counts);
  Operand first_query = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    auto& [along, number] = place_.emplace_back(axes[i], numbers[i]);
    if (along.axis != problem_.attention.query_axis) continue;
    const Operand end = scalars_.mul(number, -along.size, problem_.queries());
    const bool is_ragged = problem_.queries() % along.size != 0;
    if (is_ragged) rows = scalars_.min(end, along.size);
    number = first_query = is_ragged ? scalars_.max(end - along.size, 0) : end - along.size;
    along.size = 1;
  }
  return first_query;
}

Operand ItemLoops::read_skips(int term, Operand first_query) {
  if (term < 0) return 0;
  const Access& access = problem_.kernel.expression[term].access;
  Operand table = scalars_.buffer(access.buffer);
  if (access.axes() == 0) return scalars_.read(table + 4 * access.address.offset, 4);
  // A kernel's first read waits for the loads before it. This one, which adds nothing, does that
  // once, so that those in the loop need not drain the pipeline.
  table = scalars_.compute(arch::ScalarOp::min, scalars_.read(table, 4), 0, table);
  AffineIndex index = access.address;
  const int64_t step = 4 * std::exchange(index.steps[problem_.attention.query_axis], 0);
  const Operand blocks = position(index, 4, table);
  if (step == 0) return scalars_.read(blocks, 4);

  // Tiles and blocks are both counted back from the last query.
  const int64_t block = problem_.attention.skip_block;
  const int64_t size = tiling_.queries;
  const int64_t missing = arch::round_up(problem_.queries(), block) - problem_.queries();
  const auto read = [&](int64_t query) {
    const Operand number = scalars_.divide(first_query + (missing + query), block);
    return scalars_.read(scalars_.mul(number, step, blocks), 4);
  };
  Operand least = read(0);
  for (int64_t query = block; query < size; query += block)
    least = scalars_.min(least, read(query));
  const bool is_aligned =
      problem_.queries() % size == 0 && (size % block == 0 || block % size == 0);
  return is_aligned ? least : scalars_.min(least, read(size - 1));
}

Operand ItemLoops::find_keys(Operand first_query) {
  std::vector<Operand> shifts;
  for (const KeyBound& bound : problem_.attention.bounds) {
    const Operand count = read_skips(bound.shift, first_query);
    skipped = scalars_.compute(arch::ScalarOp::add, skipped, count);
    shifts.push_back(bound.is_upper ? scalars_.mul(count, -1) : count);
  }
  auto [begin, end] = key_range(problem_, tiling_, granule_, scalars_, first_query, shifts);
  Operand length = scalars_.mul(begin, -1, end);
  if (tiling_.parts > 1) {
    // Parts differ by a granule at most, and the first ones have the more.
    const Operand granules = scalars_.divide(length, granule_);
    const Operand each = scalars_.divide(granules, tiling_.parts);
    const Operand extra = scalars_.mul(each, -tiling_.parts, granules);
    length = scalars_.mul(scalars_.less(part, extra, each), granule_);
    begin = scalars_.mul(scalars_.mul(each, part, scalars_.min(extra, part)), granule_, begin);
  }
  place_.emplace_back(ItemAxis{Attention::kKeyAxis}, begin);
  return length;
}

Operand ItemLoops::position(const AffineIndex& index, int64_t scale, Operand base) const {
  Operand sum = base + index.offset * scale;
  for (const auto& [along, number] : place_) {
    sum = scalars_.mul(number, index.steps[along.axis] * along.size * scale, sum);
  }
  return scalars_.along(step_axis_, index.steps[Attention::kKeyAxis] * tiling_.keys * scale, sum);
}

Operand ItemLoops::slot() const {
  const auto parity = [&](size_t axis) { return scalars_.remainder(scalars_.along(axis), 2); };
  const Operand of_item = parity(item_axis_);
  return scalars_.mul(parity(step_axis_), 2, of_item);
}

void ItemLoops::expect_steps(int64_t takers, tile::Axis& axis) const {
  const int64_t items = count_items(problem_, tiling_);
  const int64_t tiles = ceil_div(problem_.queries(), tiling_.queries);
  const int64_t alike = items / tiles;
  // Each round there and back gives every core two items.
  const int64_t shared = alike / (2 * takers) * 2;
  std::vector<double> loads(takers);
  double to_each = 0;
  double steps = 0;
  double visited = 0;
  double last = 0;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const auto [begin, end] = key_range(problem_, tiling_, granule_, tile);
    const int64_t likely = problem_.keys() - problem_.attention.diagonal * tile * tiling_.queries;
    const int64_t own = ceil_div(std::clamp(likely, begin + 1, end) - begin, tiling_.parts);
    last += real((own - 1) % tiling_.keys + 1);
    steps += real(ceil_div(own, tiling_.keys));
    visited += real(own);
    to_each += real(shared * own);
    for (int64_t item = tile * alike + shared * takers; item < (tile + 1) * alike; ++item) {
      loads[zigzag_item(item % takers, takers, item / takers) % takers] += real(own);
    }
  }
  const double busiest = (to_each + std::ranges::max(loads)) / real(ceil_div(items, takers));
  axis.expected = {busiest * steps / visited, steps / real(tiles)};
  axis.size = keys;
  axis.last_size = arch::round_up(static_cast<int64_t>(last / real(tiles)), granule_);
}

}  // namespace tilery::compiler
