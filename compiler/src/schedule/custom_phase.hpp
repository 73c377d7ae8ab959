// A custom kernel between the compiler's: what it is given, and how it is waited for.
#pragma once

#include "custom/code.hpp"
#include "schedule/phase.hpp"

namespace tilery::compiler {

/// There is one way to run it, and this is how a mappings file spells that.
inline constexpr std::string_view kCustomChoices = "custom";

/// The buffer that holds `kernel.custom->tensors[tensor]`.
int buffer_of(const Kernel& kernel, size_t tensor);

/// `kernel.custom` is set.
std::unique_ptr<Phase> custom_phase(Kernel kernel, const std::vector<Buffer>& buffers,
                                    const arch::ChipSpec& chip);

}  // namespace tilery::compiler
