// Where the buffers between kernels live.
#pragma once

#include "fusion/kernel.hpp"

namespace tilery::compiler {

/// Gives each buffer that is not an argument a home. What the set-up program leaves for the main
/// one is `prepared`, and gets its place from `place_prepared`. The rest hold memory from their
/// first kernel to their last: in the shared SRAM while there is room, else in the workspace, whose
/// size this returns.
int64_t place_intermediates(Schedule& schedule, const arch::ChipSpec& chip);

/// Returns the bytes they take.
int64_t place_prepared(std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
