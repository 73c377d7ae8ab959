#include "lower/barriers.hpp"

#include <algorithm>

namespace tilery::compiler {
namespace {

// Between two barriers, so that the cores never drift far from core 0, whose marks time the phases.
constexpr size_t kMaxPhases = 8;
constexpr int64_t kMinIterations = 16;

struct Touch {
  Buffer buffer;
  bool writes;
};

bool conflict(const Touch& a, const Touch& b) {
  if (a.buffer.home != b.buffer.home || !(a.writes || b.writes)) return false;
  if (a.buffer.home == Buffer::Home::argument) return a.buffer.place == b.buffer.place;
  return a.buffer.place < b.buffer.place + b.buffer.bytes &&
         b.buffer.place < a.buffer.place + a.buffer.bytes;
}

bool multicasts(const Phase& phase) {
  return std::ranges::any_of(phase.program.ops,
                             [](const tile::Op& op) { return op.multicast.sharers > 0; });
}

/// The global memory that it uses. A resident buffer is each core's own affair.
std::vector<Touch> touches_of(const Phase& phase, const std::vector<Buffer>& buffers) {
  std::vector<Touch> touches;
  const auto add = [&](int buffer, bool writes) {
    if (!phase.residents.contains(buffer))
      touches.push_back({buffers[owner(buffers, buffer)], writes});
  };
  for (const Term* load : phase.kernel.loads()) add(load->access.buffer, false);
  for (const int buffer : phase.kernel.written()) add(buffer, true);
  if (std::ranges::any_of(phase.program.ops, &tile::Multicast::has_ring, &tile::Op::multicast))
    touches.push_back({phase.kernel.spare_sram, true});
  return touches;
}

/// Its cores may signal each other at any time, or the report reads its work off the counters, or
/// it is the edge of a loop, where every core must wait in the same way whatever ran before.
bool stands_alone(const Phase& phase) {
  return phase.kernel.custom || phase.kernel.attention || phase.kernel.collective ||
         phase.kernel.bracket;
}

/// Whether core 0's marks time it without a barrier. That core must have as much to do as any, and
/// the tiles that the others load ahead of its mark must be a small part of them all.
bool is_timed_by_core_0(const tile::Program& program) {
  const auto is_even = [](const tile::Axis& axis) { return axis.count.constant % axis.split == 0; };
  return program.cores == 1 || (std::ranges::all_of(program.axes, is_even) &&
                                program.iterations(~AxisSet{0}) >= kMinIterations);
}

}  // namespace

std::vector<bool> find_barriers(std::span<Phase* const> phases,
                                const std::vector<Buffer>& buffers) {
  std::vector<bool> barriers(phases.size(), true);
  std::vector<Touch> unfinished;  // on some core, for all that the others know
  size_t first = 0;
  for (size_t i = 0; i < phases.size(); ++i) {
    const Phase& phase = *phases[i];
    const std::vector<Touch> touches = touches_of(phase, buffers);
    if (i > 0) {
      const Phase& before = *phases[i - 1];
      const bool depends = multicasts(phase) || std::ranges::find_first_of(
                                                    touches, unfinished, conflict) != touches.end();
      barriers[i - 1] = (depends && phase.program.cores > 1) || stands_alone(phase) ||
                        stands_alone(before) || before.program.is_placed() ||
                        phase.program.cores != before.program.cores ||
                        !is_timed_by_core_0(before.program) || !is_timed_by_core_0(phase.program) ||
                        i - first == kMaxPhases;
      if (barriers[i - 1]) {
        unfinished.clear();
        first = i;
      }
    }
    unfinished.insert(unfinished.end(), touches.begin(), touches.end());
  }
  return barriers;
}

}  // namespace tilery::compiler
