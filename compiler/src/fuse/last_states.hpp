// Spares storing every state of a recurrence for the sake of its last.
#pragma once

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// A scan of which only the last step is read stores no other. If the steps are large, and read by
/// one reduction and a copy of the last to an argument, the scan stores the last apart, so that it
/// can make a chain with the reduction.
void split_off_last_states(Schedule& schedule, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
