#include "lower/prefetch.hpp"

#include <algorithm>

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

/// Of the packed loads that the first matmul waits for, the stationary one if it is among them.
const tile::Op* packed_load(const tile::Program& program) {
  const auto matmul = std::ranges::find(program.ops, arch::Engine::matrix, &tile::Op::engine);
  const tile::Op* found = nullptr;
  for (auto op = program.ops.begin(); op != matmul; ++op) {
    if (op->is_packed && !op->lags && (found == nullptr || op->writes > found->writes))
      found = &*op;
  }
  return found;
}

}  // namespace

void plan_prefetches(std::span<Phase* const> phases, const arch::ChipSpec& chip) {
  for (size_t i = 1; i < phases.size(); ++i) {
    Phase& phase = *phases[i];
    const Phase& before = *phases[i - 1];
    const tile::Op* load = packed_load(phase.program);
    if (load == nullptr) continue;
    const bool was_at_top = before.placement.top > 0;
    const int64_t top = was_at_top ? 0 : std::min(before.ceiling, phase.ceiling) / 4 * 4;
    if (!was_at_top && phase.scratchpad_bytes > top) continue;

    const int64_t bytes = load->multicast.sharers > 0 ? load->multicast.slice_bytes
                                                      : phase.program.tiles[load->writes].bytes;
    const int64_t room = (was_at_top ? before.placement.top : top) - before.scratchpad_bytes;
    // The phase waits for them, so no more is loaded before it than there is time for.
    const double rate = std::min(chip.dram_bandwidth() / chip.clock / real(phase.program.cores),
                                 real(chip.network.port_width));
    const int64_t early = arch::round_up(static_cast<int64_t>(before.cost.after_loading * rate) + 1,
                                         chip.network.request_size);
    const int64_t count =
        std::min({arch::ceil_div(early, bytes), room / bytes, chip.core.queue_depth});
    if (count > 0) {
      phase.placement = {top, static_cast<int>(load - phase.program.ops.data()), count, early};
    }
  }
}

}  // namespace tilery::compiler
