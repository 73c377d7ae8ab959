// Other chips may store to a collective's buffers once this one has told them that it is ready. It
// does so a few kernels early, so that they need not wait to hear it.
#pragma once

#include <span>

#include "kernel/kernel.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// The buffer that other chips may store to from a collective's announcement on; -1 for a `send`.
int landing_buffer(const Kernel& collective);

/// Sets `announced_before` for the main program's kernels.
void plan_announcements(std::span<Kernel* const> kernels, const std::vector<Buffer>& buffers,
                        const arch::ChipSpec& chip);

/// Reads the chip's number, where this collective has it, into `kChipRegister`.
void read_chip_number(const Kernel& collective, const std::vector<Buffer>& buffers,
                      ProgramBuilder& code);

}  // namespace tilery::compiler
