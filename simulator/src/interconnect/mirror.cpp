#include <algorithm>

#include "interconnect/hops.hpp"
#include "tilery/simulator/shortcuts.hpp"

namespace tilery::simulator {
namespace {

/// Whether every route of a ring or a torus, moved on by so many chips, is a route too. With
/// `or_ties`, it need only be as long as one.
bool turns_into_itself(const arch::LinkTopology& links, int64_t chips, int64_t step, bool or_ties) {
  for (int64_t from = 0; from < chips; ++from) {
    for (int64_t to = 0; to < chips; ++to) {
      if (to == from) continue;
      const int64_t moved_from = (from + step) % chips;
      const int64_t moved_to = (to + step) % chips;
      const auto& wire = links.wires()[links.route(from, to)];
      const auto& moved = links.wires()[links.route(moved_from, moved_to)];
      if (moved.way == wire.way && moved.to == (wire.to + step) % chips) continue;
      if (!or_ties || hops_between(links, from, to) != hops_between(links, moved_from, moved_to)) {
        return false;
      }
    }
  }
  return true;
}

/// The first chip of the groups that most often reach past their leaf switch. Those set the time.
int64_t farthest_group(const arch::LinkTopology& links, int64_t chips,
                       std::span<const int64_t> strides) {
  int64_t farthest = 0;
  int64_t most = 0;
  for (int64_t first = 0; first < chips; first += strides.front()) {
    int64_t hops = 0;
    for (const int64_t size : strides) hops += hops_between(links, first, first + size - 1);
    if (hops <= most) continue;
    most = hops;
    farthest = first;
  }
  return farthest;
}

}  // namespace

Mirror Mirror::of(const arch::ChipSpec& chip, int64_t chips, std::span<const int64_t> strides,
                  int64_t distinct) {
  if (distinct >= chips) return {};
  const auto links = arch::LinkTopology::make(chip, chips);
  // Switches do not block, so every chip sees the same.
  if (links->switch_ports() > 0) return {distinct, farthest_group(*links, chips, strides)};
  // Elsewhere, only the slowest digit's groups close on themselves as the wires do.
  const int64_t block = std::max(strides.front(), distinct);
  for (int64_t period = block; period < chips; period += block) {
    if (chips % period != 0 || !turns_into_itself(*links, chips, period, true)) continue;
    return {.period = period, .alternates = !turns_into_itself(*links, chips, period, false)};
  }
  return {};
}

}  // namespace tilery::simulator
