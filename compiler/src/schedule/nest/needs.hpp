// What a mapping takes of each core and of the shared SRAM. The search and the code generator both
// read it here.
#pragma once

#include <array>
#include <string_view>

#include "schedule/nest/tile_plan.hpp"

namespace tilery::compiler {

/// How often each of a mapping's loops runs on one core.
using LoopCounts = std::array<int64_t, arch::kLoopDepth>;
/// On the busiest core. Loops past the deepest that a core can nest are left out.
LoopCounts tiles_per_core(const Problem& problem, const Mapping& mapping);
/// The cores that all need the same tiles of something that depends on these axes.
int64_t users_of(const Mapping& mapping, AxisSet axes);

/// How the loops around a tile come back to the same elements. Loops `begin` to `end` do not move
/// the tile, and each of their iterations makes one sweep with the loops inside them.
struct Reuse {
  size_t begin = 0;
  size_t end = 0;
  bool can_keep = false;  ///< there are such loops, and no others lie between them
  int64_t sweeps = 1;
  int64_t tiles = 1;     ///< in a sweep
  int64_t distinct = 1;  ///< tiles in all
};
Reuse reuse_of(const Mapping& mapping, AxisSet axes, const LoopCounts& counts);

/// An operand's way through the shared SRAM. Each sharer loads a slice of a tile, `lead` tiles
/// before it is needed, stores it in the next slot of their ring, and signals the others. Each then
/// loads the whole slot.
struct Multicast {
  int64_t lead = 0;
  int64_t slice_length = 0;  ///< along the load's outermost dimension
  int64_t slice_bytes = 0;
  int64_t slot_bytes = 0;
  int64_t slots = 0;
  int64_t rings = 0;

  [[nodiscard]] int64_t scratchpad_bytes() const { return slice_bytes * (lead + 1); }
  [[nodiscard]] int64_t sram_bytes() const { return slot_bytes * slots * rings; }
};
/// The `slice_length` of an operand's tile among so many sharers.
int64_t slice_length(const TilePlan& plan, int operand, int64_t sharers,
                     const arch::ChipSpec& chip);

enum class Obstacle {
  none,
  scratchpad,
  accumulators,
  shared_sram,
  semaphores,
  code,
  no_reuse,
  sharers,
};
/// The end of a sentence that begins "the mapping".
std::string_view describe(Obstacle obstacle);

/// Whether the tiles fit a core with one copy each, without which no mapping of them does.
bool can_fit(const Problem& problem, const TilePlan& plan, const arch::ChipSpec& chip);

/// It refers to its arguments.
class Needs {
 public:
  Needs(const Problem& problem, const TilePlan& plan, const Mapping& mapping,
        const arch::ChipSpec& chip);

  /// Why the mapping cannot run. The other members mean nothing unless there is no such reason.
  [[nodiscard]] Obstacle obstacle() const { return obstacle_; }
  [[nodiscard]] int64_t copies(int tile) const;
  [[nodiscard]] const LoopCounts& counts() const { return counts_; }
  [[nodiscard]] const Reuse& reuse(int operand) const { return reuses_[operand]; }
  [[nodiscard]] const Multicast& multicast(int operand) const { return multicasts_[operand]; }
  [[nodiscard]] int64_t scratchpad_bytes() const { return scratchpad_; }
  /// Whether the code still fits with so many more words in its loops, and registers.
  [[nodiscard]] bool has_code_room(int64_t words, int64_t registers) const;

 private:
  Obstacle add_staging(int operand);
  Obstacle add_tiles();

  const Problem& problem_;
  const TilePlan& plan_;
  const Mapping& mapping_;
  const arch::ChipSpec& chip_;
  LoopCounts counts_;
  std::array<Reuse, 2> reuses_{};
  std::array<Multicast, 2> multicasts_{};
  int64_t scratchpad_ = 0;
  int64_t semaphores_ = 0;
  int64_t registers_ = 0;
  int64_t words_ = 0;
  int64_t nesting_ = 0;  // of loops
  Obstacle obstacle_ = Obstacle::none;
};

}  // namespace tilery::compiler
