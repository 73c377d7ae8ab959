// Seeded graphs for property tests.
#pragma once

#include <cstdint>

#include "tilery/tilery.hpp"

namespace tilery::test {

/// Uses every primitive, on whole numbers small enough that any order of arithmetic is exact.
/// Most of its sizes can be divided among so many chips.
Graph random_graph(uint32_t seed, int64_t chips = 1);
/// Like it, but with one or two runs of many equal layers, from the modules "RUN.LAYER".
Graph random_layers(uint32_t seed, int64_t chips = 1);

}  // namespace tilery::test
