// After a run of the whole suite, fails if part of the instruction set's definition went untested.
#pragma once

#include "simulator/rig.hpp"

namespace tilery::testing {

/// This code ran to its end.
void cover(const Code& code);
/// A command ended with this.
void cover(FaultCode fault);

}  // namespace tilery::testing
