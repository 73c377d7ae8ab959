// What an executable says of a kernel beside its code, for the runtime's accounting and messages.
#pragma once

#include "kernel/bracket.hpp"
#include "lower/phase.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

/// All but its name, its source and its first words.
Executable::Kernel describe_kernel(const Phases& phases, const std::vector<Buffer>& buffers);

/// Of a loop over layers, given the first's. They have their own modules and tensors.
std::vector<Executable::Kernel> later_iterations(std::span<const Executable::Kernel> body,
                                                 const Bracket& loop,
                                                 const std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
