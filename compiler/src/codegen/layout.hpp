// Where one core holds a kernel's tiles.
#pragma once

#include <array>
#include <vector>

#include "codegen/bindings.hpp"

namespace tilery::compiler {

struct Slots {
  int64_t address = 0;
  int64_t bytes = 0;  ///< of each
  int64_t count = 1;
  int64_t preloaded = 0;  ///< how many are full when the kernel begins
  int64_t first = 0;      ///< the one that is used first

  [[nodiscard]] Ring ring(Registers& registers) const {
    return {address, bytes, bytes == 0 ? 1 : count, registers, first};
  }
};

/// Preloaded slots lie at the very end of the scratchpad that the kernel starts from, where the
/// kernel before, which starts from the other end, does not reach.
struct Layout {
  Layout(const MappedKernel& kernel, const Share& share);

  std::vector<Slots> tiles;
  std::array<Slots, 2> slices;  ///< of each operand that has a relay
};

/// Empties the loads whose work was done before the kernel began. They still pass semaphores on.
class PreloadSkipper {
 public:
  PreloadSkipper(const Slots& slots, Registers& registers)
      : loads_(slots.preloaded > 0 ? registers.take(1 - slots.preloaded) : 0),
        is_needed_(slots.preloaded > 0 ? registers.take(0) : 0) {}

  /// Writes the load of a packed tile, or of a slice of one.
  void load(arch::CopyFields<arch::Operand> copy, ProgramBuilder& code) const {
    if (loads_.reg == 0) return code.load(copy);
    copy.size[1] = is_needed_;
    code.load(copy);
    code.set(static_cast<int>(loads_.reg), loads_ + 1);
    code.scalar({arch::ScalarOp::less, is_needed_.reg, 0, loads_});
  }

 private:
  arch::Operand loads_;
  arch::Operand is_needed_;
};

}  // namespace tilery::compiler
