// A product that feeds a large all-reduce scatters its tiles to the other chips as it makes them.
#pragma once

#include <vector>

#include "lower/phase.hpp"

namespace tilery::compiler {

/// Rewrites each pair in the main program that has an `overlap_of`. The operand's buffer becomes
/// the inbox, so it must have room for whole rounds of blocks, and no other use.
void overlap_collectives(std::vector<Phases>& kernels, const std::vector<Buffer>& buffers,
                         const arch::ChipSpec& chip);

}  // namespace tilery::compiler
