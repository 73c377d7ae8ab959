// Spares storing every state of a recurrence for the sake of its last.
#pragma once

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Gives the kernels that read only a scan's last step a scan that keeps no other. That repeats the
/// work, so it is done only where nothing else reads the steps, or they are large and one reduction
/// does, which can then make a chain with them.
void split_off_last_states(Schedule& schedule, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
