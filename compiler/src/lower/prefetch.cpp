#include "lower/prefetch.hpp"

#include <algorithm>
#include <map>

#include "kernel/bracket.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

/// Of the packed loads that the first matmul waits for, the largest, or else the stationary one.
const tile::Op* packed_load(const tile::Program& program) {
  const auto matmul = std::ranges::find(program.ops, arch::Engine::matrix, &tile::Op::engine);
  const auto rank = [&](const tile::Op& op) {
    return std::pair(program.tiles[op.writes].bytes, op.writes);
  };
  const tile::Op* found = nullptr;
  for (auto op = program.ops.begin(); op != matmul; ++op) {
    if (op->is_packed && op->lag == 0 && (found == nullptr || rank(*op) > rank(*found)))
      found = &*op;
  }
  return found;
}

int64_t prefetched_bytes(const tile::Program& program, const tile::Op& load) {
  return load.multicast.has_ring() ? load.multicast.slice_bytes : program.tiles[load.writes].bytes;
}

/// `ceiling`, or else the end of the section below the residents' if the tiles still fit there.
int64_t clear_of_residents(int64_t ceiling, int64_t bytes, const arch::ChipSpec& chip) {
  if (ceiling == chip.core.scratchpad.size) return ceiling;
  const int64_t clear = (ceiling & -chip.scratchpad_section()) - chip.scratchpad_width();
  return clear >= bytes ? clear : ceiling;
}

TilePlacement placement_after(const Phase& before, const Phase& phase, const arch::ChipSpec& chip) {
  const tile::Op* load = packed_load(phase.program);
  if (load == nullptr) return {};
  const bool was_at_top = before.placement.top > 0;
  const int64_t bytes = prefetched_bytes(phase.program, *load);
  const int64_t top =
      was_at_top ? 0
                 : clear_of_residents(
                       std::min(before.ceiling, phase.ceiling),
                       std::max(phase.scratchpad_bytes, before.scratchpad_bytes + bytes), chip);
  if (!was_at_top && phase.scratchpad_bytes > top) return {};

  const int64_t room = (was_at_top ? before.placement.top : top) - before.scratchpad_bytes;
  // The phase waits for them, so no more is loaded before it than there is time for.
  const int64_t early = prefetch_bytes(phase, before.cost.after_loading, chip);
  const int64_t count =
      std::min({arch::ceil_div(early, bytes), room / bytes, chip.core.queue_depth});
  if (count <= 0) return {};
  return {top, static_cast<int>(load - phase.program.ops.data()), count, early};
}

/// For the last of `phases`, if one of those just before it is a collective, and the rest have no
/// weights. They all lie at the bottom of the scratchpad.
TilePlacement placement_during(std::span<Phase* const> phases, const arch::ChipSpec& chip) {
  constexpr size_t kMaxPhasesBack = 6;
  const Phase& phase = *phases.back();
  const tile::Op* load = packed_load(phase.program);
  if (load == nullptr) return {};
  int64_t ceiling = phase.ceiling;
  int64_t taken = 0;
  for (size_t back = 1; back < std::min(phases.size(), kMaxPhasesBack + 1); ++back) {
    const Phase& before = *phases[phases.size() - 1 - back];
    if (before.kernel.bracket || packed_load(before.program) != nullptr) break;
    ceiling = std::min(ceiling, before.ceiling);
    taken = std::max(taken, before.scratchpad_bytes);
    if (!before.kernel.collective) continue;

    const int64_t bytes = prefetched_bytes(phase.program, *load);
    const int64_t top =
        clear_of_residents(ceiling, std::max(phase.scratchpad_bytes, taken + bytes), chip);
    const double cycles = real(idle_cycles(before)) + phases.end()[-2]->cost.after_loading;
    const int64_t early = prefetch_bytes(phase, cycles, chip);
    const int64_t count =
        std::min({arch::ceil_div(early, bytes), (top - taken) / bytes, chip.core.queue_depth});
    if (phase.scratchpad_bytes > top || count <= 0) break;
    return {top, static_cast<int>(load - phase.program.ops.data()), count, early, 0, back};
  }
  return {};
}

/// Gives the prefetched tile more slots than its mapping has, as far as they stay below the top.
void add_slots(Phase& phase) {
  const tile::Op& load = phase.program.ops[phase.placement.op];
  tile::Tile& tile = phase.program.tiles[load.writes];
  if (load.multicast.sharers > 0 || tile.kept != 0) return;
  const int64_t spare = (phase.placement.top - phase.scratchpad_bytes) / tile.bytes;
  const int64_t more = std::clamp<int64_t>(phase.placement.prefetched - tile.slots, 0, spare);
  tile.slots += more;
  phase.scratchpad_bytes += more * tile.bytes;
}

/// The last phase in the loop that `phases` begins within, other than a bracket; null if none is.
const Phase* last_in_loop(std::span<Phase* const> phases) {
  const Phase* last = nullptr;
  int depth = 0;
  for (const Phase* phase : phases) {
    if (!phase->kernel.bracket) {
      last = phase;
      continue;
    }
    depth += phase->kernel.bracket->side == Bracket::Side::opens ? 1 : -1;
    if (depth < 0) break;
  }
  return last;
}

}  // namespace

int64_t prefetch_bytes(const Phase& phase, double cycles, const arch::ChipSpec& chip) {
  const double rate = std::min(chip.memory_bandwidth() / chip.clock / real(phase.program.cores),
                               real(chip.network.port_width));
  return arch::round_up(static_cast<int64_t>(cycles * rate) + 1, chip.network.request_size);
}

int64_t idle_cycles(const Phase& phase) {
  int64_t cycles = 0;
  for (const tile::Op& op : phase.program.ops) cycles += op.idle_after;
  return cycles;
}

// A loop begins only once all that precedes it has finished. So its first phase can overlap only
// its last, which then has to keep the place that it has so far.
void plan_prefetches(std::span<Phase* const> phases, const arch::ChipSpec& chip) {
  const Phase* before = nullptr;
  std::multimap<const Phase*, const Phase*> held;  // and a phase that prefetches during each
  for (size_t i = 0; i < phases.size(); ++i) {
    Phase& phase = *phases[i];
    if (const auto& bracket = phase.kernel.bracket) {
      if (bracket->side == Bracket::Side::opens) before = last_in_loop(phases.subspan(i + 1));
      continue;
    }
    if (const TilePlacement during = placement_during(phases.first(i + 1), chip);
        during.op >= 0 && !held.contains(&phase)) {
      phase.placement = during;
      add_slots(phase);
      for (size_t back = 1; back <= during.during; ++back) held.emplace(phases[i - back], &phase);
    } else if (before != nullptr && before != &phase) {
      const TilePlacement placement = placement_after(*before, phase, chip);
      if (placement.top == 0 || !held.contains(&phase)) phase.placement = placement;
      if (phase.placement.op >= 0) held.emplace(before, &phase);
    }
    before = &phase;
  }

  for (Phase* phase : phases) {
    TilePlacement& own = phase->placement;
    own.room =
        own.top > 0 ? own.top : clear_of_residents(phase->ceiling, phase->scratchpad_bytes, chip);
    for (auto [next, end] = held.equal_range(phase); next != end; ++next) {
      const auto& [program, theirs] = std::tie(next->second->program, next->second->placement);
      const int64_t early = theirs.prefetched * prefetched_bytes(program, program.ops[theirs.op]);
      own.room = std::min(own.room, std::max(own.top, theirs.top) - early);
    }
  }
}

}  // namespace tilery::compiler
