// The way from memory to the arrays of keys and values, which may be narrow, and in pages.
#include <algorithm>
#include <limits>
#include <numeric>

#include "schedule/attention/plan.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using SideOrder = std::array<size_t, arch::kDims>;

constexpr size_t kLines = 2;                // the side of a tile of keys or values
constexpr size_t kPages = arch::kDims - 1;  // the dimension of a copy that can be indexed

/// As they lie in the tile, the innermost first, and then those of one element.
SideOrder order_in(const LocalTile& tile, const Lengths& lengths) {
  SideOrder order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t side) {
    return std::pair(lengths[side].most == 1, tile.strides[side]);
  });
  return order;
}

template <class Sides>
Sides in_order(const Sides& sides, const SideOrder& order) {
  Sides ordered;
  for (size_t i = 0; i < order.size(); ++i) ordered[i] = sides[order[i]];
  return ordered;
}

/// Rows that lie one after another at both ends are one run, which takes fewer requests.
void join_rows(tile::Copy& load, tile::Scalars& scalars) {
  const tile::Operand length = load.size[0];
  const tile::Operand one = 1;
  if (length.reg != 0 || load.global_stride[0] != one || load.local_stride[0] != one) return;
  const size_t dimensions = load.indexed == one ? kPages : arch::kDims;
  for (size_t d = 1; d < dimensions; ++d) {
    if (load.size[d] == one || load.global_stride[d] != length || load.local_stride[d] != length)
      continue;
    load.size[0] = scalars.mul(std::exchange(load.size[d], 1), length.constant);
    return;
  }
}

}  // namespace

tile::Operand AttentionPlanner::load_page_numbers() {
  if (attention_.page_table < 0) return 0;
  tile::Scalars& scalars = program.scalars;
  Access table = terms_[attention_.page_table].access;
  const int64_t step = std::exchange(table.address.steps[Attention::kKeyAxis], 0);
  AffineIndex key{0, Shape(table.address.steps.size())};
  key.steps[Attention::kKeyAxis] = 1;
  const Operand first = scalars.divide(loops_.position(key, 1, 0), attention_.page_size);
  const Operand numbers =
      program.add_tile("page numbers", 4 * tiling_.keys / attention_.page_size, 2);
  add({.fields =
           tile::Copy{.type = arch::Type::int32,
                      .global = scalars.mul(first, 4 * step, address_of(table, arch::Type::int32)),
                      .local = numbers,
                      .size = {scalars.divide(loops_.keys, attention_.page_size)},
                      .global_stride = {step},
                      .local_stride = {1}},
       .in_dram = problem_.in_dram[attention_.page_table]});
  return numbers;
}

tile::Copy& AttentionPlanner::load_lines(int term, const TileAxes& axes, Lengths lengths,
                                         const LocalTile& tile, Operand page_numbers) {
  const Term& pool = terms_[term];
  if (pool.index_limit == 0) return add_load(term, axes, lengths, tile);
  Access page = pool.access;
  const Strides strides = strides_of(page, axes);
  for (size_t axis = 0; axis < page.address.steps.size(); ++axis) {
    if (contains(problem_.axes[attention_.page_table], axis)) page.address.steps[axis] = 0;
  }
  const int64_t lines = attention_.page_size / places_;
  lengths[kLines] = lines;
  tile::Copy copy = joined(copy_operation(lengths, tile, address_of(page, tile.type), strides));
  copy.size[kPages] = program.scalars.divide(loops_.keys, attention_.page_size);
  copy.global_stride[kPages] = pool.index_stride;
  copy.local_stride[kPages] = lines * tile.strides[kLines];
  copy.indexed = 1;
  copy.indices = page_numbers;
  copy.index_limit = std::min<int64_t>(pool.index_limit, std::numeric_limits<int32_t>::max());
  return std::get<tile::Copy>(add({.fields = copy, .in_dram = problem_.in_dram[term]}).fields);
}

// The narrow numbers and their scales share one tile, so that they take one pair of semaphores.
void AttentionPlanner::fill(std::span<const Lines> parts) {
  const Operand pages = load_page_numbers();
  if (!is_narrow(parts[0].summed)) {
    for (const Lines& part : parts) {
      tile::Copy& load =
          load_lines(part.term, line_axes(part.inner), line_lengths(part.inner), part.tile, pages);
      if (!holds_) join_rows(load, program.scalars);
    }
    return;
  }
  const bool are_values = parts[0].summed == Attention::kKeyAxis;
  const Operand room = program.add_tile(are_values ? "narrow values" : "narrow keys", 0, 2);
  std::vector<std::vector<LocalTile>> inputs;
  for (const Lines& part : parts) {
    const TileAxes axes = line_axes(part.inner);
    const SideOrder order = order_in(part.tile, line_lengths(part.inner));
    inputs.emplace_back();
    for (const int term : problem_.widenings[part.summed].loads) {
      Lengths lengths = line_lengths(part.inner);
      for (size_t side = 0; side < lengths.size(); ++side) {
        if (!contains(problem_.axes[term], axes[side].axis)) lengths[side] = 1;
      }
      const auto [dense, bytes] = dense_tile(in_order(lengths, order), type_of(term));
      int64_t& used = program.tiles.back().bytes;
      LocalTile tile{room + std::exchange(used, used + arch::round_up(bytes, 4)), dense.type};
      for (size_t i = 0; i < order.size(); ++i) tile.strides[order[i]] = dense.strides[i];
      join_rows(load_lines(term, axes, lengths, tile, pages), program.scalars);
      inputs.back().push_back(tile);
    }
  }
  for (size_t i = 0; i < parts.size(); ++i) add_widening(parts[i], inputs[i]);
}

void AttentionPlanner::add_widening(const Lines& part, const std::vector<LocalTile>& inputs) {
  const SideOrder order = order_in(part.tile, line_lengths(part.inner));
  Lengths lengths = in_order(line_lengths(part.inner), order);
  std::vector<LocalTile> tiles = inputs;
  tiles.push_back(part.tile);
  for (LocalTile& tile : tiles) tile.strides = in_order(tile.strides, order);
  // Sides that run on into each other are joined, so that short ones still fill the lanes.
  for (size_t side = 0; side + 1 < lengths.size(); ++side) {
    const int64_t inner = lengths[side].most;
    const auto runs_on = [&](const LocalTile& tile) {
      return tile.strides[side + 1] == tile.strides[side] * inner;
    };
    if (lengths[side].value.reg != 0 || !std::ranges::all_of(tiles, runs_on)) continue;
    Length& outer = lengths[side + 1];
    outer = {program.scalars.mul(outer.value, inner), outer.most * inner};
    lengths[side] = 1;
    for (LocalTile& tile : tiles) tile.strides[side + 1] = tile.strides[side];
  }
  const LocalTile out = tiles.back();
  tiles.pop_back();
  add_map(lengths, out, tiles, problem_.widenings[part.summed].program);
}

}  // namespace tilery::compiler
