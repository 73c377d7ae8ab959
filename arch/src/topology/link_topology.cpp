#include "tilery/arch/link_topology.hpp"

#include <fmt/core.h>

#include "tilery/arch/address.hpp"
#include "tilery/arch/error.hpp"
#include "topology/link_topologies.hpp"

namespace tilery::arch {
namespace {

/// The fewest with which each of so many chips can be wired.
int64_t min_links(const ChipSpec::Links& links, int64_t chips) {
  if (links.topology == "switch") return 1;
  ChipSpec::Links more = links;
  for (more.count = 2; links.topology == "torus" && more.count <= 4; ++more.count) {
    if (torus_rows(more, chips) > 1) return more.count;
  }
  return ring_links(chips);
}

}  // namespace

std::unique_ptr<const LinkTopology> LinkTopology::make(const ChipSpec& chip, int64_t chips) {
  const ChipSpec::Links& links = chip.links;
  if (links.topology == "switch") return make_switches(links, chips);
  const bool is_grid = links.topology == "torus" && torus_rows(links, chips) > 1;
  return is_grid ? make_torus(links, chips) : make_ring(links, chips);
}

int64_t LinkTopology::cables() const {
  int64_t ends = 0;
  for (const Wire& wire : wires_) ends += wire.links;
  return ends / 2;
}

void check_wiring(const ChipSpec& chip, int64_t chips) {
  if (chips < 1 || chips > kMaxChips) {
    throw Error(fmt::format("num_chips is from 1 to {}, not {}", kMaxChips, chips));
  }
  if (chips == 1) return;
  const ChipSpec::Links& links = chip.links;
  if (const int64_t needed = min_links(links, chips); links.count < needed) {
    throw Error(fmt::format(
        "links.topology = {} needs {} link{} on each of {} chips, but '{}' has links.count = {}; "
        "set links.count={}{}",
        links.topology, needed, needed == 1 ? "" : "s", chips, chip.name, links.count, needed,
        links.count > 0 ? ", or links.topology=switch" : ", or use the chip 'server'"));
  }
  if (links.topology == "switch" && chips > max_switched_chips(links)) {
    throw Error(fmt::format(
        "links.topology = switch joins at most {} chips in two tiers with links.switch_radix = {}, "
        "not {}; raise links.switch_radix",
        max_switched_chips(links), links.switch_radix, chips));
  }
}

}  // namespace tilery::arch
