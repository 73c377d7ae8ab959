#pragma once

#include <cstdint>

#include "tilery/arch/link_topology.hpp"

namespace tilery::simulator {

/// The wires of the route from one chip to another.
inline int64_t hops_between(const arch::LinkTopology& links, int64_t from, int64_t to) {
  int64_t hops = 0;
  for (; from != to; ++hops) from = links.wires()[links.route(from, to)].to;
  return hops;
}

}  // namespace tilery::simulator
