#pragma once

#include "kernel/kernel.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// Puts the address of buffer `id` in register `number`, for code that has no tile program.
void set_address(int number, int id, const std::vector<Buffer>& buffers, ProgramBuilder& code);

}  // namespace tilery::compiler
