// A plan's variables as one core's scalar registers.
#pragma once

#include <vector>

#include "lower/registers.hpp"
#include "schedule/nest/mapped_kernel.hpp"

namespace tilery::compiler {

/// One core's tiles.
struct Share {
  Share(const MappedKernel& kernel, int64_t number);

  /// Of each of the mapping's loops.
  [[nodiscard]] LoopCounts loop_counts(const Mapping& mapping) const;

  int64_t core;
  // Along each axis:
  Shape parts;  ///< which of the split's parts it has
  Shape first;
  Shape counts;
};

/// A variable that does not change on this core is folded into its operands. A position is stepped
/// at the end of each loop, and a size follows the ragged edges.
class Bindings {
 public:
  using Operand = arch::Operand;

  /// For a nest of loops over these axes.
  Bindings(const MappedKernel& kernel, const std::vector<Buffer>& buffers, const Share& share,
           std::vector<size_t> loops, Registers& registers, ProgramBuilder& code);

  /// Writes the instructions that give a step's new variables their first values. `tiles` has each
  /// tile's address.
  void declare(const Step& step, const std::vector<Operand>& tiles);

  [[nodiscard]] size_t loops() const { return loops_.size(); }
  /// Of loop `loop`, counted from the outermost.
  [[nodiscard]] int64_t count(size_t loop) const { return share_.counts[loops_[loop]]; }
  [[nodiscard]] std::vector<Operand> steps(size_t loop) const;
  void before_loop(size_t loop);
  void begin_iteration(size_t loop);

  /// A declared step's instruction, with real registers.
  template <template <class> class Fields>
  [[nodiscard]] Fields<Operand> bind(const Fields<Operand>& fields) const {
    auto operands = std::bit_cast<arch::Slots<Fields, Operand>>(fields);
    for (Operand& operand : operands) {
      if (operand.reg != 0) operand = values_[operand.reg - 1] + operand.constant;
    }
    return std::bit_cast<Fields<Operand>>(operands);
  }

 private:
  void declare(size_t index, const std::vector<Operand>& tiles);
  Operand bind_position(const Variable& variable);
  Operand bind_size(const Variable& variable);
  /// The axes whose size changes while this core runs.
  [[nodiscard]] AxisSet changing(const Variable& variable) const;

  const MappedKernel& kernel_;
  const std::vector<Buffer>& buffers_;
  const Share& share_;
  std::vector<size_t> loops_;
  Registers& registers_;
  ProgramBuilder& code_;
  // Along each axis, the tile's size and, where that changes, the elements up to the edge.
  std::vector<Operand> sizes_;
  std::vector<Operand> remaining_;
  std::vector<Operand> values_;  // of each variable
  std::vector<bool> is_declared_;
};

}  // namespace tilery::compiler
