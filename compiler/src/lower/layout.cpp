#include "lower/layout.hpp"

#include <algorithm>

namespace tilery::compiler {

Layout::Layout(const MappedKernel& kernel, const Share& share) {
  const TilePlan& plan = kernel.plan;
  const Placement& placement = kernel.placement;
  for (int tile = 0; tile < std::ssize(plan.tiles); ++tile) {
    tiles.push_back({.bytes = plan.tiles[tile].bytes(), .count = kernel.needs.copies(tile)});
  }
  Slots* preloaded = nullptr;
  for (int operand = 0; operand < std::ssize(plan.operands); ++operand) {
    const auto [keep, sharers] = kernel.mapping.stagings[operand];
    const Reuse reuse =
        reuse_of(kernel.mapping, plan.tiles[operand].axes, share.loop_counts(kernel.mapping));
    // A kept tile's ring comes round once in each of this core's sweeps.
    if (keep == Staging::Keep::scratchpad) tiles[operand].count = reuse.tiles;
    const Multicast& multicast = kernel.needs.multicast(operand);
    slices[operand] = {.bytes = multicast.slice_bytes, .count = multicast.lead + 1};
    if (operand != placement.operand) continue;
    preloaded = sharers > 0 ? &slices[operand] : &tiles[operand];
    const int64_t in_a_row =
        keep == Staging::Keep::nowhere ? reuse.distinct * reuse.sweeps : reuse.tiles;
    preloaded->preloaded = std::min({placement.preloaded, in_a_row, preloaded->count});
    if (placement.top > 0) preloaded->first = preloaded->count - preloaded->preloaded;
  }

  int64_t used = 0;
  const auto place = [&](Slots& slots) {
    const int64_t before = std::exchange(used, used + slots.bytes * slots.count);
    slots.address = arch::kScratchpadBase + (placement.top > 0 ? placement.top - used : before);
  };
  if (preloaded != nullptr) place(*preloaded);
  int64_t accumulators = arch::kAccumulatorBase;
  for (size_t tile = 0; tile < tiles.size(); ++tile) {
    Slots& slots = tiles[tile];
    if (plan.tiles[tile].in_accumulators) {
      slots.address = std::exchange(accumulators, accumulators + slots.bytes * slots.count);
    } else if (&slots != preloaded) {
      place(slots);
    }
  }
  for (Slots& slots : slices) {
    if (&slots != preloaded) place(slots);
  }
}

}  // namespace tilery::compiler
