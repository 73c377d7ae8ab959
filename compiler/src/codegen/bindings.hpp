// A plan's variables as one core's scalar registers.
#pragma once

#include <vector>

#include "mapping/packing.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// A variable that does not change on this core is folded into its operands. A position is stepped
/// at the end of each loop, a size follows the ragged edges, and a tile's address swings between
/// its two copies.
class Bindings {
 public:
  using Operand = arch::Operand;

  /// Writes the instructions that give the registers their first values.
  Bindings(const MappedKernel& kernel, const std::vector<Buffer>& buffers, int64_t core,
           ProgramBuilder& code);

  /// Of loop `loop`, counted from the outermost.
  [[nodiscard]] int64_t count(size_t loop) const { return counts_[kernel_.mapping.loops[loop]]; }
  [[nodiscard]] std::vector<Operand> steps(size_t loop) const;
  void before_loop(size_t loop);
  void begin_iteration(size_t loop);
  /// Turns to the tile's other copy.
  void swap_copies(int tile);

  /// The instruction with real registers.
  template <template <class> class Fields>
  [[nodiscard]] Fields<Operand> bind(const Fields<Operand>& fields) const {
    auto operands = std::bit_cast<arch::Slots<Fields, Operand>>(fields);
    for (Operand& operand : operands) {
      if (operand.reg != 0) operand = values_[operand.reg - 1] + operand.constant;
    }
    return std::bit_cast<Fields<Operand>>(operands);
  }

 private:
  Operand take_register() { return arch::reg(next_register_++); }
  void share_out_tiles(int64_t core);
  Operand bind_position(const Variable& variable, const std::vector<Buffer>& buffers);
  Operand bind_size(const Variable& variable);
  Operand bind_tile(int tile);
  /// The axes whose size changes while this core runs.
  [[nodiscard]] AxisSet changing(const Variable& variable) const;

  const MappedKernel& kernel_;
  ProgramBuilder& code_;
  int64_t next_register_;
  Shape first_;                 // this core's first tile along each axis
  Shape counts_;                // and how many it has
  std::vector<Operand> sizes_;  // of the tile along each axis
  std::vector<Operand>
      remaining_;                // elements from the tile's start to the edge, where that changes
  std::vector<Operand> values_;  // of each variable
  std::vector<Operand> swings_;  // each tile's offset from its first copy
};

}  // namespace tilery::compiler
