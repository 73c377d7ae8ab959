// Where one core holds a phase's tiles, and which slot of each is in use.
#pragma once

#include <map>

#include "lower/core.hpp"
#include "lower/phase.hpp"

namespace tilery::compiler {

struct Slots {
  int64_t count = 1;
  bool is_reused = false;  ///< there are more fills than slots
  int64_t prefetched = 0;  ///< how many are full when the loops begin
  int64_t address = 0;     ///< of slot 0
  int64_t stride = 0;
  int64_t first = 0;  ///< the one that is used first

  /// The address for one of the first `count` fills.
  [[nodiscard]] int64_t at(int64_t fill) const { return address + (first + fill) % count * stride; }
};

/// Prefetched slots lie at the very end of the scratchpad that the phase starts from, where the
/// phase before, which starts from the other end, does not reach.
class Layout {
 public:
  /// Sets the core's `tiles`.
  Layout(Core& core, const Placement& placement);

  /// At the end of an iteration of these loops, goes on to the next slot of their tiles.
  void rotate(AxisSet loops, Steps& steps) const;

  std::vector<Slots> tiles;
  std::map<int, Slots> slices;  ///< of each tile that is multicast

 private:
  /// Tiles that rotate together lie side by side in each slot, and share a register.
  struct Ring {
    AxisSet loops;
    Slots slots;
    tile::Operand offset;
  };

  void place(Slots& slots, int64_t bytes, bool in_accumulators);
  void place_tile(size_t tile);

  Core& core_;
  int64_t top_;
  int64_t scratchpad_ = 0;
  int64_t accumulators_ = 0;
  std::vector<Ring> rings_;
};

}  // namespace tilery::compiler
