// A loop nest with its mapping, ready for the code generator.
#pragma once

#include "schedule/nest/needs.hpp"
#include "schedule/phase.hpp"

namespace tilery::compiler {

/// How a kernel shares the scratchpad with the one before it.
struct Placement {
  int64_t top = 0;          ///< if not 0, its tiles lie below this address rather than from 0 up
  int operand = -1;         ///< whose first tiles are loaded before the kernel begins
  int64_t preloaded = 0;    ///< at most so many
  int64_t early_bytes = 0;  ///< of them on each core before the barrier; the rest just after it
};

class MappedKernel final : public Phase {
 public:
  /// The mapping must fit the chip.
  MappedKernel(Problem unmapped, Mapping chosen, const arch::ChipSpec& target);

  [[nodiscard]] const Kernel& kernel() const override { return problem.kernel; }
  [[nodiscard]] double estimate() const override { return mapping.estimate; }
  [[nodiscard]] Traffic traffic() const override;
  [[nodiscard]] int64_t cores() const override { return mapping.cores(); }
  [[nodiscard]] int64_t scratchpad_end() const override;
  [[nodiscard]] bool uses(arch::Engine::Code engine) const override;
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] std::string loop_nest() const override;
  void write(int64_t core, const std::vector<Buffer>& buffers, ProgramBuilder& code) const override;

  /// Predicted: from the end of its last load to its own.
  [[nodiscard]] double cycles_after_loading() const;
  /// Says where a packed tile comes from.
  void set_packed_buffer(int tile, int buffer);
  /// The bytes of all of that operand's tiles.
  [[nodiscard]] int64_t packed_bytes(int tile) const;

  const arch::ChipSpec& chip;
  Problem problem;
  const Mapping mapping;
  TilePlan plan;
  const Needs needs;
  Placement placement;
};

}  // namespace tilery::compiler
