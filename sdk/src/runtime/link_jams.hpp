// Whether packets that pass through chips crowd a ring's or a torus's links.
#pragma once

#include "tilery/compiler/executable.hpp"

namespace tilery::runtime {

/// Passing packets then starve some chips' own, so equal chips fall out of step, and a collective
/// takes up to a third longer than a mirror of `period` chips shows. True if that could be half a
/// per cent of the launch.
bool jams_links(const Executable& executable, const arch::ChipSpec& chip, int64_t period);

}  // namespace tilery::runtime
