#include "mapping/packing.hpp"

#include <algorithm>
#include <ranges>

#include "mapping/search.hpp"

namespace tilery::compiler {
namespace {

/// The entries of `values` for a tile's axes, outermost first.
Shape along(const Tile& tile, const Shape& values) {
  Shape picked;
  for (const Side& side : std::views::reverse(tile.sides)) {
    picked.push_back(values[std::countr_zero(axes_of(side.steps))]);
  }
  return picked;
}

/// The kernel that writes all of `user`'s tiles number `tile` to `buffer`.
std::unique_ptr<Phase> packing_kernel(const MappedKernel& user, int tile, int buffer,
                                      const std::vector<Buffer>& buffers,
                                      const arch::ChipSpec& chip) {
  // A copy over the tile's own axes, in its order, has the same layout in the scratchpad.
  const Tile& layout = user.plan.tiles[tile];
  const Kernel& kernel = user.problem.kernel;
  const Shape extents = along(layout, kernel.extents);
  Term load = kernel.expression[layout.term];
  load.access.address.steps = along(layout, load.access.address.steps);
  Problem problem({.extents = extents,
                   .expression = Expression(load),
                   .output = {buffer, {0, Shape(extents.size(), 1)}},
                   .is_setup = buffers[buffer].is_static,
                   .source = kernel.source},
                  buffers, false);
  problem.packs_output = true;

  // If no better split fits, the user's does: it needs no more copies of the tile here than there.
  const Tiling tiling{along(layout, user.plan.sizes), std::max<size_t>(extents.size(), 1) - 1};
  Mapping mapping = best_with_tiling(problem, tiling, chip)
                        .value_or(make_mapping(problem, tiling, along(layout, user.mapping.split)));
  return std::make_unique<MappedKernel>(std::move(problem), std::move(mapping), chip);
}

}  // namespace

std::vector<Phases> WeightPacker::pack(MappedKernel& kernel) {
  const Kernel& user = kernel.problem.kernel;
  std::vector<Phases> packers;
  for (int tile = 0; tile < static_cast<int>(kernel.plan.tiles.size()); ++tile) {
    const int placeholder = TilePlan::packed_buffer(tile);
    if (std::ranges::count(kernel.plan.variables, placeholder, &Variable::owner) == 0) continue;
    const Tile& layout = kernel.plan.tiles[tile];
    const Access& source = user.expression[layout.term].access;
    const auto [entry, is_new] = known_.try_emplace({{source.buffer, source.address.offset},
                                                     along(layout, source.address.steps),
                                                     along(layout, user.extents),
                                                     along(layout, kernel.plan.sizes)},
                                                    static_cast<int>(buffers_.size()));
    kernel.set_packed_buffer(tile, entry->second);
    if (!is_new) continue;
    buffers_.push_back({kernel.packed_bytes(tile), true, Buffer::Home::prepared});
    packers.emplace_back().push_back(packing_kernel(kernel, tile, entry->second, buffers_, chip_));
  }
  return packers;
}

}  // namespace tilery::compiler
