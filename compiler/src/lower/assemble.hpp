// From mapped kernels to both programs.
#pragma once

#include <functional>
#include <vector>

#include "lower/phase.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

/// Fills in `executable`'s `prepared_bytes` and, unless it then cannot fit the DRAM, its code. Each
/// of `kernels` is one entry of the report, and they keep their order within each program.
/// The main program's have `numbers` in their names. `before(done, total)` is called for each.
void assemble(std::vector<Phases>& kernels, const std::vector<size_t>& numbers,
              std::vector<Buffer>& buffers, const arch::ChipSpec& chip, Executable& executable,
              const std::function<void(size_t, size_t)>& before);

}  // namespace tilery::compiler
