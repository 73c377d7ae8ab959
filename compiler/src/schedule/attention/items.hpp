// The loops of attention: which items a core takes, and which keys each of them visits.
#pragma once

#include "schedule/attention/tiling.hpp"
#include "tile_ir/program.hpp"

namespace tilery::compiler {

/// Adds the two loops to a program, and sets its cores.
struct ItemLoops {
  using Operand = tile::Operand;

  /// Steps hold a multiple of `granule` keys.
  ItemLoops(const AttentionProblem& problem, const AttentionTiling& tiling, int64_t granule,
            const arch::ChipSpec& chip, tile::Program& program);

  /// `base + scale * index` at the first point of an item, or of a step if it moves with the keys.
  [[nodiscard]] Operand position(const AffineIndex& index, int64_t scale, Operand base) const;

  /// From 0 to `Attention::kTurnSlots`, and never the same in one step as in the next.
  [[nodiscard]] Operand slot() const;

  AxisSet each_item = 0;
  AxisSet each_step = 0;  ///< both loops
  Operand part;           ///< of an item's keys, that the core takes
  Operand rows;           ///< how many of the item's queries are stored
  Operand keys;           ///< in this step
  Operand is_first;       ///< of its item's steps
  Operand skipped;        ///< not 0 if the skip table spares the item any key

 private:
  /// Returns the first query.
  Operand find_place(Operand item);
  /// The least that a bound's shift is for any of the item's queries.
  Operand read_skips(int term, Operand first_query);
  /// This core's part of the `key_range`. Returns the number of keys.
  Operand find_keys(Operand first_query);
  /// For the cost model, with the most work that the skip table could leave.
  void expect_steps(int64_t takers, tile::Axis& axis) const;

  const AttentionProblem& problem_;
  const AttentionTiling& tiling_;
  int64_t granule_;
  tile::Scalars& scalars_;
  size_t item_axis_ = 0;
  size_t step_axis_ = 0;
  std::vector<std::pair<ItemAxis, Operand>> place_;  // of the item's first point, in tiles
};

}  // namespace tilery::compiler
