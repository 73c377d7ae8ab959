#include "lower/address.hpp"

#include "lower/reserved.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

void set_address(int number, int id, const std::vector<Buffer>& buffers, ProgramBuilder& code) {
  const Buffer& buffer = buffers[id];
  if (const std::optional<Buffer::Alias>& alias = buffer.alias) {
    set_address(number, alias->whole, buffers, code);
    if (alias->stride == 0) return;
    const arch::Operand row = arch::reg(LoopRegisters(alias->depth).row);
    return code.scalar(
        {arch::ScalarOp::mul, number, row, alias->stride, arch::reg(number) + alias->offset});
  }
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
