// Vector instructions and copies over tiles of up to five sides.
#pragma once

#include <array>
#include <vector>

#include "tile_ir/program.hpp"

namespace tilery::compiler {

/// A number of elements that may vary.
struct Length {
  Length(int64_t fixed = 1) : value(fixed), most(fixed) {}
  Length(arch::Operand varying, int64_t limit) : value(limit > 1 ? varying : 1), most(limit) {}

  arch::Operand value;
  int64_t most;
};

using Lengths = std::array<Length, arch::kDims>;
using Strides = std::array<int64_t, arch::kDims>;

/// Elements in a core's memory, or positions.
struct LocalTile {
  arch::Operand address;
  arch::ElementType type = arch::Type::fp32;
  Strides strides{};
};

/// A tile, with no address yet, whose sides lie in their order, and its bytes. It repeats along the
/// sides of one element.
std::pair<LocalTile, int64_t> dense_tile(const Lengths& lengths, arch::ElementType type);

/// Laid on the lanes in the way that is fastest for the longest lengths. A reduction runs along
/// side 2, and with `across` along side 0 as well.
tile::Op vector_operation(const arch::ChipSpec& chip, const Lengths& lengths, const LocalTile& out,
                          const std::vector<LocalTile>& inputs, std::vector<arch::LaneStep> program,
                          arch::Reduction::Code reduction, bool across);

/// Through the transposer if the two ends' innermost sides differ. Along the first side, elements
/// from `end` on are outside.
tile::Copy copy_operation(const Lengths& lengths, const LocalTile& local, arch::Operand global,
                          const Strides& global_strides, arch::Operand end = arch::Copy{}.end[0]);

/// The same copy, which has no bounds, with dimensions of fixed size joined where both ends allow
/// it. Longer rows take fewer requests.
tile::Copy joined(tile::Copy copy);

}  // namespace tilery::compiler
