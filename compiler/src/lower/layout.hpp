// Where one core holds a phase's tiles, and which slot of each is in use.
#pragma once

#include <map>

#include "lower/core.hpp"
#include "lower/phase.hpp"
#include "lower/spacing.hpp"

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
  Layout(Core& core, const TilePlacement& placement, const arch::ChipSpec& chip);

  /// At the end of an iteration of these loops, goes on to the next slot of their tiles.
  void rotate(AxisSet loops, Steps& steps) const;

  std::vector<Slots> tiles;
  std::map<int, Slots> slices;  ///< of each tile that comes through a ring

 private:
  /// Tiles that rotate together, and have the same ports, lie side by side in each slot, and share
  /// a register.
  struct Ring {
    AxisSet loops;
    Slots slots;
    tile::Operand offset;
  };

  /// A ring, any other tile, or a tile's slices.
  struct Group {
    Slots* slots;  ///< of the first member
    Block block;
    std::vector<size_t> members{};
  };

  [[nodiscard]] bool rotates(size_t tile) const;
  std::vector<Group> groups(bool in_accumulators);
  void place(bool in_accumulators, const Memory& memory);
  /// For a tile that does not rotate: the loops' indices say which slot is in use.
  void index_slots(size_t tile);
  void add_ring(std::span<const size_t> members);

  Core& core_;
  bool is_from_top_;
  std::vector<Ring> rings_;
};

}  // namespace tilery::compiler
