// An operand can be rewritten as a row of the very tiles that its kernel loads, so that each tile
// is one sequential read. The set-up program does that to weights.
#pragma once

#include <vector>

#include "lower/phase.hpp"

namespace tilery::compiler {

/// Gives a buffer to each of the kernels' packed weights, and adds the set-up kernels that fill
/// them. A weight that several kernels tile alike is packed once.
void add_packing(std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
                 const arch::ChipSpec& chip);

/// The set-up kernel that writes one to `buffer`.
Phase packing_phase(const PackedWeight& weight, int buffer, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
