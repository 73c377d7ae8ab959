#include "schedule/packing/packing.hpp"

#include <algorithm>
#include <ranges>

#include "schedule/packing/packing_phase.hpp"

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
                                      const arch::ChipSpec& chip) {
  const Tile& layout = user.plan.tiles[tile];
  const Kernel& kernel = user.problem.kernel;
  const Shape extents = along(layout, kernel.extents);
  Term load = kernel.expression[layout.term];
  load.access.address.steps = along(layout, load.access.address.steps);
  return packing_phase({.extents = extents,
                        .expression = Expression(load),
                        .output = {buffer, {0, Shape(extents.size(), 1)}},
                        .is_setup = true,
                        .source = kernel.source},
                       along(layout, user.plan.sizes), chip);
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
    packers.emplace_back().push_back(packing_kernel(kernel, tile, entry->second, chip_));
  }
  return packers;
}

}  // namespace tilery::compiler
