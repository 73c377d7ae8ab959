// The set-up kernel that rewrites a weight as a row of tiles; see packing.hpp.
#pragma once

#include <memory>

#include "schedule/phase.hpp"

namespace tilery::compiler {

/// `copy` loads the weight, with no guard, over the tile's axes from the outermost; only the buffer
/// of its output counts. Tiles follow each other in row-major order. Each is dense, has its full
/// size even at a ragged edge, and is padded to four bytes.
std::unique_ptr<Phase> packing_phase(Kernel copy, Shape tile, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
