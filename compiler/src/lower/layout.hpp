// Where one core holds a kernel's tiles.
#pragma once

#include <array>
#include <vector>

#include "lower/bindings.hpp"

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
  std::array<Slots, 2> slices;  ///< of each operand that has a multicast
};

/// Skips the loads whose work was done before the kernel's loops began.
class PreloadSkipper {
 public:
  PreloadSkipper(const Slots& slots, Registers& registers)
      : is_needed_(slots.preloaded > 0 ? registers.take(1 - slots.preloaded) : 0) {}

  /// Writes the load of a packed tile, or of a slice of one.
  void load(const arch::CopyFields<arch::Operand>& copy, ProgramBuilder& code) const {
    if (is_needed_.reg == 0) return code.load(copy);
    code.loop(is_needed_, {}, [&] { code.load(copy); });
    code.scalar({arch::ScalarOp::min, is_needed_.reg, is_needed_ + 1, 1});
  }

 private:
  arch::Operand is_needed_;  // rises to 1
};

}  // namespace tilery::compiler
