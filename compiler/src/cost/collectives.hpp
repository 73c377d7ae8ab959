// What a collective takes, as the planner prices it.
#pragma once

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/primitives.hpp"

namespace tilery::compiler {

/// From the end of the kernel before it to its own. `bytes` are those of its operand or its result,
/// whichever is larger. A `receive` costs nothing beside its `send`.
double collective_cycles(const ir::Collective& collective, int64_t bytes,
                         const arch::ChipSpec& chip);

}  // namespace tilery::compiler
