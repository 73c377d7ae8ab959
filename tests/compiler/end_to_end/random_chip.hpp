// Seeded chips for property tests.
#pragma once

#include <cstdint>

#include "tilery/arch/chip.hpp"

namespace tilery::test {

/// A valid chip, mostly small and lopsided, so that small graphs need many ragged tiles.
Chip random_chip(uint32_t seed);
/// A valid chip with every key drawn from the whole of its range, and often from an end of it.
Chip any_chip(uint32_t seed);

}  // namespace tilery::test
