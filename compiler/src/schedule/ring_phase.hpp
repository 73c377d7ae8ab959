// A collective as a program: the cores pass pieces of a tensor round the ring.
#pragma once

#include "schedule/phase.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// `kernel.collective` is set.
std::unique_ptr<Phase> ring_phase(Kernel kernel, const std::vector<Buffer>& buffers,
                                  const arch::ChipSpec& chip);

}  // namespace tilery::compiler
