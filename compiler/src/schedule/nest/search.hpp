// The one search over tile sizes: it knows loop nests and latency formulas, and no operators.
#pragma once

#include <vector>

#include "schedule/nest/arrangements.hpp"

namespace tilery::compiler {

/// The best mappings found, the fastest first; none if even the smallest tile does not fit a core.
std::vector<Mapping> search(const Problem& problem, const arch::ChipSpec& chip);

/// All that `search` could find. It stops once it has more than `limit`.
std::vector<Mapping> every_mapping(const Problem& problem, const arch::ChipSpec& chip,
                                   size_t limit);

/// The size along each axis whose multiples keep the engines full.
Shape granules(const Problem& problem, size_t lane_axis, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
