// What a runtime must know to keep a program's weights in the shared SRAM between launches.
#pragma once

#include <vector>

#include "lower/phase.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

/// Places the prepared buffers, with those that the main program reads first. Says which weights
/// that reads, and how much of the shared SRAM both programs leave alone.
void describe_weights(const std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
                      const arch::ChipSpec& chip, Executable& executable);

}  // namespace tilery::compiler
