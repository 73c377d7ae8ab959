// The topologies between chips. Each takes two chips or more.
#pragma once

#include <memory>

#include "tilery/arch/link_topology.hpp"

namespace tilery::arch {

/// The links that each chip needs for a ring of `length`.
constexpr int64_t ring_links(int64_t length) { return length > 2 ? 2 : 1; }
/// Whether the shorter way round a ring is forwards. Half-way ties alternate, to share the load.
bool goes_forwards(int64_t from, int64_t to, int64_t length);

std::unique_ptr<const LinkTopology> make_ring(const ChipSpec::Links& links, int64_t chips);

/// Of the squarest grid that the links suffice for; 1 if there is none.
int64_t torus_rows(const ChipSpec::Links& links, int64_t chips);
std::unique_ptr<const LinkTopology> make_torus(const ChipSpec::Links& links, int64_t chips);

int64_t max_switched_chips(const ChipSpec::Links& links);
std::unique_ptr<const LinkTopology> make_switches(const ChipSpec::Links& links, int64_t chips);

}  // namespace tilery::arch
