// A custom kernel between the compiler's: what it is given, and how it is waited for.
#pragma once

#include "custom/code.hpp"
#include "schedule/phase.hpp"

namespace tilery::compiler {

/// The buffer that holds `kernel.custom->tensors[tensor]`.
int buffer_of(const Kernel& kernel, size_t tensor);

/// `kernel.custom` is set.
std::unique_ptr<Phase> custom_phase(Kernel kernel, const std::vector<Buffer>& buffers,
                                    const arch::ChipSpec& chip);

}  // namespace tilery::compiler
