#pragma once

#include "kernel/kernel.hpp"
#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// Writes the instruction that gives a scalar register the global address of `buffer`.
inline void set_address(int number, const Buffer& buffer, ProgramBuilder& code) {
  switch (buffer.home) {
    case Buffer::Home::argument:
      return code.read(
          {.dst = number, .address = arch::reg(Executable::kTableRegister) + 8 * buffer.place});
    case Buffer::Home::workspace:
      return code.set(number, arch::reg(Executable::kWorkspaceRegister) + buffer.place);
    case Buffer::Home::prepared:
      return code.set(number, arch::reg(Executable::kPreparedRegister) + buffer.place);
    case Buffer::Home::shared_sram: return code.set(number, arch::kSharedSramBase + buffer.place);
  }
}

}  // namespace tilery::compiler
