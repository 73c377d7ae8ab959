// A phase's first weights are loaded while the phase before it finishes.
#pragma once

#include <span>

#include "lower/phase.hpp"

namespace tilery::compiler {

/// Sets the `placement` of one program's phases.
void plan_prefetches(std::span<Phase* const> phases, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
