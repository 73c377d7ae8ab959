#include "lower/protocol.hpp"

#include <algorithm>

#include "schedule/phase.hpp"

namespace tilery::compiler {

Protocol::Protocol(const TilePlan& plan, const Mapping& mapping)
    : steps(plan.steps.size()),
      around(mapping.loops.size()),
      free(plan.tiles.size()),
      full(plan.tiles.size()),
      next_semaphore(kFirstKernelSemaphore) {
  for (int tile = 0; tile < std::ssize(plan.tiles); ++tile) {
    if (!plan.tiles[tile].is_handed_over) continue;
    const size_t depth = mapping.depth_of(plan.tiles[tile].axes);
    const auto at = [&](const Step& step) -> Handshake& {
      return mapping.depth_of(step.axes) == depth ? steps[&step - plan.steps.data()]
                                                  : around[depth][step.engine];
    };
    const auto add_side = [&](Handshake side, auto uses) {
      at(*std::ranges::find_if(plan.steps, uses)).wait |= side.wait;
      at(*std::find_if(plan.steps.rbegin(), plan.steps.rend(), uses)).signal |= side.signal;
    };
    free[tile] = semaphores({next_semaphore++});
    full[tile] = semaphores({next_semaphore++});
    add_side({free[tile], full[tile]}, [tile](const Step& step) { return step.writes == tile; });
    add_side({full[tile], free[tile]},
             [tile](const Step& step) { return std::ranges::count(step.reads, tile) > 0; });
  }
}

}  // namespace tilery::compiler
