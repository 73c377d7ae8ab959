// Which core takes which part of a contraction whose operands are multicast.
#pragma once

#include <array>

#include "tile_ir/program.hpp"

namespace tilery::compiler {

/// `users` has, for each operand, the axes along which cores need the same tiles of it, or 0 if it
/// is not multicast. Numbers the cores so that each one's are evenly spaced and, on a mesh, lie
/// along a row or a column where they can. Returns those spacings; 0 where there is none.
std::array<int64_t, 2> place_sharers(tile::Program& program, const std::array<AxisSet, 2>& users,
                                     const arch::ChipSpec& chip);

}  // namespace tilery::compiler
