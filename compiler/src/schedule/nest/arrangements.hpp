// Every choice but the tile sizes: the split over cores, the loop order, and each operand's
// staging.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "schedule/nest/mapping.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

using Visit = std::function<void(const Mapping&)>;

/// Visits each mapping with these tiles that fits the chip, with its estimate.
void for_arrangements(const Problem& problem, const Tiling& tiling, const arch::ChipSpec& chip,
                      const Visit& visit);

/// The fastest of them, if there are any.
std::optional<Mapping> best_with_tiling(const Problem& problem, const Tiling& tiling,
                                        const arch::ChipSpec& chip);

/// The mapping with this split and the kernel's own loop order. It has no estimate.
Mapping make_mapping(const Problem& problem, Tiling tiling, std::vector<int64_t> split);

}  // namespace tilery::compiler
