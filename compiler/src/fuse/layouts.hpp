// Fusion lays out each buffer as it is cheapest to write, knowing nothing of who reads it.
#pragma once

#include <set>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Weighs each buffer's writer against its readers. Where the only reader copies or maps the buffer
/// into another layout, as after a reshape, the writer does that itself. Where the readers would
/// gain more from another innermost axis than the writer loses, the buffer is transposed. Kernels
/// that compute a `forced` node stay apart.
void choose_layouts(Schedule& schedule, const arch::ChipSpec& chip, const std::set<int>& forced);

}  // namespace tilery::compiler
