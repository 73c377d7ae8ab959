// A product that feeds a large all-reduce scatters its tiles to the other chips as it makes them.
#pragma once

#include <optional>

#include "cost/collectives.hpp"
#include "lower/phase.hpp"

namespace tilery::compiler {

/// Nothing unless `product` makes all of that kernel's operand, and the overlap is worth having.
/// The blocks are the operand's rows, which go to the members in turn.
std::optional<CollectiveAlgorithm> overlap_of(const Kernel& product, const Kernel& all_reduce,
                                              const arch::ChipSpec& chip);

/// Rewrites each such pair that follow each other in the main program. The operand's buffer becomes
/// the inbox, so it must have room for whole rounds of blocks, and no other use.
void overlap_collectives(std::vector<Phases>& kernels, const std::vector<Buffer>& buffers,
                         const arch::ChipSpec& chip);

}  // namespace tilery::compiler
