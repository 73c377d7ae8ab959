#pragma once

#include "kernel/collective.hpp"
#include "lower/phase.hpp"

namespace tilery::compiler {

/// If the kernel's inbox is its operand, the kernel before has scattered that already.
Phase collective_phase(const Kernel& kernel, const CollectiveAlgorithm& algorithm,
                       const std::vector<Buffer>& buffers, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
