// A phase's first weights are loaded while the phase before it finishes, or while a
// collective shortly before it waits for other chips.
#pragma once

#include <span>

#include "lower/phase.hpp"

namespace tilery::compiler {

/// Sets the `placement` of one program's phases.
void plan_prefetches(std::span<Phase* const> phases, const arch::ChipSpec& chip);

/// What each of a phase's cores can prefetch in so many cycles.
int64_t prefetch_bytes(const Phase& phase, double cycles, const arch::ChipSpec& chip);
/// Those for which a collective leaves the load engines idle.
int64_t idle_cycles(const Phase& phase);

}  // namespace tilery::compiler
