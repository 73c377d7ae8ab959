// A buffer stays in the scratchpads between kernels if each core reads only what it wrote itself.
#pragma once

#include <span>

#include "schedule/phase.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// Replaces those of one program's phases that can then do without a load or a store, where there
/// is room and that is predicted to be faster. Returns, for each phase, the scratchpad address from
/// which up such buffers lie.
std::vector<int64_t> keep_in_scratchpads(std::span<std::unique_ptr<Phase>* const> phases,
                                         const std::vector<Buffer>& buffers,
                                         const arch::ChipSpec& chip);

}  // namespace tilery::compiler
