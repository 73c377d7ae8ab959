// Vector instructions and copies over tiles of up to five sides.
#pragma once

#include <array>
#include <vector>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler {

/// A number of elements that may be in a register.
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

struct VectorOperation {
  arch::VectorFields<arch::Operand> fields;
  std::vector<arch::LaneStep> program;
};

/// Laid on the lanes in the way that is fastest for the longest lengths. A reduction runs along
/// side 2, and with `across` along side 0 as well.
VectorOperation vector_operation(const arch::ChipSpec& chip, const Lengths& lengths,
                                 const LocalTile& out, const std::vector<LocalTile>& inputs,
                                 std::vector<arch::LaneStep> program,
                                 arch::Reduction::Code reduction = arch::Reduction::none,
                                 bool across = false);

/// Through the transposer if the two ends' innermost sides differ. Along the first side, elements
/// from `end` on are outside.
arch::CopyFields<arch::Operand> copy_operation(const Lengths& lengths, const LocalTile& local,
                                               arch::Operand global, const Strides& global_strides,
                                               arch::Operand end = arch::Copy{}.end[0]);

/// The same copy, which has no bounds, with dimensions of fixed size joined where both ends allow
/// it. Longer rows take fewer requests.
arch::CopyFields<arch::Operand> joined(arch::CopyFields<arch::Operand> copy);

/// The instruction as an engine gets it when `register_value(number)` is in each register.
template <template <class> class Fields, class Values>
Fields<int64_t> with_registers(const Fields<arch::Operand>& fields, Values register_value) {
  const auto operands = std::bit_cast<arch::Slots<Fields, arch::Operand>>(fields);
  arch::Slots<Fields, int64_t> values;
  for (size_t slot = 0; slot < values.size(); ++slot) {
    const auto [constant, number] = operands[slot];
    values[slot] = number == 0 ? constant : constant + register_value(number);
  }
  return std::bit_cast<Fields<int64_t>>(values);
}

}  // namespace tilery::compiler
