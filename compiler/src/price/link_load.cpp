#include "price/link_load.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "price/price.hpp"
#include "tilery/arch/link_topology.hpp"

namespace tilery::compiler {
namespace {

using arch::LinkTopology;

/// The share of its bytes that a member sends to another.
double share_sent(Pattern pattern, int64_t from, int64_t to, int64_t members) {
  const double next = (from + 1) % members == to ? 1 : 0;
  switch (pattern) {
    case Pattern::to_all: return from != to ? 1 : 0;
    case Pattern::both_ways: return (next + ((to + 1) % members == from ? 1 : 0)) / 2;
    case Pattern::forwards: return next;
    case Pattern::onwards: break;
  }
  return to == from + 1 ? 1 : 0;
}

/// In bytes on a link and in seconds.
LinkLoad follow_routes(const ir::Collective& groups, Pattern pattern, const arch::ChipSpec& chip) {
  const auto topology = LinkTopology::make(chip, groups.working_chips);
  std::vector<double> loads(topology->wires().size());
  std::vector<double> first_loads(loads.size());
  LinkLoad found;
  double routes = 0;
  for (int64_t from = 0; from < groups.working_chips; ++from) {
    const int64_t own = from / groups.stride % groups.chips;
    for (int64_t member = 0; member < groups.chips; ++member) {
      const double share = share_sent(pattern, own, member, groups.chips);
      if (share == 0) continue;
      const int64_t to = from + (member - own) * groups.stride;
      double latency = 0;
      for (int64_t node = from; node != to;) {
        const size_t number = topology->route(node, to);
        const LinkTopology::Wire& wire = topology->wires()[number];
        loads[number] += share / real(wire.links);
        if (node == from) first_loads[number] += share / real(wire.links);
        latency += wire.latency;
        node = wire.to;
      }
      found.longest = std::max(found.longest, latency);
      found.mean += latency;
      ++routes;
    }
  }
  return {std::ranges::max(loads), std::ranges::max(first_loads), found.longest,
          found.mean / routes};
}

/// The planner asks about the same few groups many times.
auto wiring_key(const ir::Collective& groups, const arch::ChipSpec& chip) {
  const arch::ChipSpec::Links& links = chip.links;
  return std::tuple(groups.working_chips, links.count, links.switch_radix, links.latency,
                    links.switch_latency, links.topology);
}
using WiringKey = decltype(wiring_key({}, {}));
constexpr size_t kMaxRemembered = 1 << 14;

}  // namespace

LinkLoad link_load(const ir::Collective& groups, Pattern pattern, const arch::ChipSpec& chip) {
  thread_local std::map<std::tuple<int64_t, int64_t, Pattern, WiringKey>, LinkLoad> known;
  if (known.size() > kMaxRemembered) known.clear();
  const auto [entry, is_new] =
      known.try_emplace({groups.chips, groups.stride, pattern, wiring_key(groups, chip)});
  if (is_new) entry->second = follow_routes(groups, pattern, chip);
  const auto& [bytes, first_bytes, longest, mean] = entry->second;
  const double rate = chip.clock / chip.links.bandwidth;
  return {bytes * rate, first_bytes * rate, longest * chip.clock, mean * chip.clock};
}

int64_t members_in_row(const ir::Collective& groups, const arch::ChipSpec& chip) {
  thread_local std::map<WiringKey, int64_t> known;
  if (known.size() > kMaxRemembered) known.clear();
  const auto [entry, is_new] = known.try_emplace(wiring_key(groups, chip));
  if (is_new) entry->second = LinkTopology::make(chip, groups.working_chips)->row_length();
  const int64_t members = entry->second % groups.stride == 0 ? entry->second / groups.stride : 0;
  return members > 1 && members < groups.chips && groups.chips % members == 0 ? members : 0;
}

}  // namespace tilery::compiler
