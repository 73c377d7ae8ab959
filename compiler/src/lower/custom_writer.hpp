// Hand-written code, with what makes it a phase.
#pragma once

#include "kernel/kernel.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// One core's share, under the contract of `CoreWriter::write`, with every engine in use.
void write_custom(const Kernel& kernel, int64_t core, const std::vector<Buffer>& buffers,
                  ProgramBuilder& code);

}  // namespace tilery::compiler
