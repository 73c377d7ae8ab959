#include "mapping/packing.hpp"

#include "mapping/search.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

MappedKernel::MappedKernel(Problem unmapped, Mapping chosen, const arch::ChipSpec& chip)
    : problem(std::move(unmapped)),
      mapping(std::move(chosen)),
      plan(plan_tile(problem, mapping.tiling, chip).value()) {}

std::vector<std::pair<Problem, Mapping>> Packer::pack(MappedKernel& kernel) {
  const Kernel& user = kernel.problem.kernel;
  std::vector<std::pair<Problem, Mapping>> packers;
  for (Variable& variable : kernel.plan.variables) {
    if (variable.kind != Variable::Kind::position || variable.owner >= -1) continue;
    const Tile& tile = kernel.plan.tiles[TilePlan::packed_buffer(variable.owner)];

    // A copy over the tile's own axes, in its order, has the same layout in the scratchpad. With
    // the same split it also needs no more copies of the tile.
    std::vector<size_t> axes;
    Shape extents;
    Shape sizes;
    Shape split;
    int64_t bytes = tile.bytes();
    for (auto side = tile.sides.rbegin(); side != tile.sides.rend(); ++side) {
      const size_t axis = axes.emplace_back(std::countr_zero(axes_of(side->steps)));
      extents.push_back(user.extents[axis]);
      sizes.push_back(kernel.plan.sizes[axis]);
      split.push_back(kernel.mapping.split[axis]);
      bytes *= arch::ceil_div(extents.back(), sizes.back());
    }
    Substitution change(user.extents.size(), extents);
    for (size_t i = 0; i < axes.size(); ++i) change.rename(axes[i], i);
    const Expression load = Expression(user.expression[tile.term]).substitute(change);

    const Access& source = load[0].access;
    const auto [entry, is_new] = known_.try_emplace(
        {{source.buffer, source.address.offset}, source.address.steps, extents, sizes},
        static_cast<int>(buffers_.size()));
    variable.owner = entry->second;
    if (!is_new) continue;
    buffers_.push_back({bytes, true, Buffer::Home::prepared});
    Problem problem({.extents = extents,
                     .expression = load,
                     .output = {entry->second, {0, Shape(axes.size(), 1)}},
                     .is_setup = true,
                     .source = user.source},
                    buffers_, false);
    problem.packs_output = true;
    Mapping mapping = make_mapping(problem, {sizes, axes.empty() ? 0 : axes.size() - 1}, split);
    packers.emplace_back(std::move(problem), std::move(mapping));
  }
  return packers;
}

}  // namespace tilery::compiler
