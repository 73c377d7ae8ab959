// Where the buffers between kernels live.
#pragma once

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Gives each buffer that is not an argument a home. What the set-up program leaves for the main
/// one is `prepared`, and gets its place from `place_prepared`. The rest hold memory from their
/// first kernel to their last: in the shared SRAM as far as there is room, else in the workspace,
/// whose size this returns.
int64_t place_intermediates(Schedule& schedule, const arch::ChipSpec& chip);

/// Adds a buffer that lives only while `kernel` runs, and takes its room from what is spare then.
/// The kernel's `workspace_end` may then pass the size that `place_intermediates` gave.
int add_temporary(int64_t bytes, Kernel& kernel, std::vector<Buffer>& buffers);

/// Puts the chosen ones one after another from `start`, and returns their end.
int64_t place_prepared(std::vector<Buffer>& buffers, const std::function<bool(int)>& is_chosen,
                       int64_t start);

}  // namespace tilery::compiler
