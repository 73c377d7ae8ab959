// What a plan needs whichever operand the arrays hold: room, cursors, masks and the scores.
#pragma once

#include <array>
#include <map>

#include "schedule/attention/plan.hpp"

namespace tilery::compiler {

/// A side of a tile runs along one of the kernel's axes, `scale` points at a time.
struct TileAxis {
  size_t axis = Attention::kNoAxis;
  int64_t scale = 1;
};
using TileAxes = std::array<TileAxis, arch::kDims>;

class PlanBuilder {
 protected:
  PlanBuilder(const AttentionProblem& problem, const AttentionTiling& tiling,
              const arch::ChipSpec& chip);

  /// The address of so much more of the scratchpad.
  int64_t take(int64_t elements, arch::ElementType type);
  /// Room for a tile whose sides lie in their order. It repeats along those of one element.
  LocalTile take_tile(const Lengths& lengths, arch::ElementType type = arch::Type::fp32);
  /// Adds the masks' tiles, and gives all that has been taken a second copy, `ping_pong_bytes` on.
  void end_doubled_tiles();
  static LocalTile ping_ponged(LocalTile tile, AttentionRegister::Number ping_pong);
  static LocalTile flag(AttentionRegister::Number number);

  arch::Operand cursor(const Term& term);
  static Strides strides_of(const Access& access, const TileAxes& axes);
  [[nodiscard]] Transfer load(int term, const TileAxes& axes, const Lengths& lengths,
                              const LocalTile& tile, arch::Operand global) const;
  [[nodiscard]] arch::ElementType type_of(int term) const { return chip_type(terms_[term].dtype); }

  /// From the product, which has these strides at the start of the accumulators, to the scores.
  /// Returns their tile, which lies alike.
  LocalTile add_scores(const Strides& strides, int64_t elements);

  /// `largest` has the largest score of each of these rows, once an item's steps are over.
  void add_check(const Lengths& rows, const LocalTile& largest);

  const AttentionProblem& problem_;
  const Attention& attention_;
  const Expression& terms_;
  const arch::ChipSpec& chip_;
  const int64_t rows_;
  const bool is_one_step_;  ///< for each item, which then needs no running sums
  AttentionPlan plan_;
  // Of a step's scores. The planner sets them first.
  TileAxes sides_;
  Lengths points_;

 private:
  /// Of a tile of a term of the score, which is 1 along an axis that the term is the same on.
  [[nodiscard]] Lengths lengths_of(int term) const;

  std::map<int, LocalTile> tiles_;  // of the score's terms; the score itself is -1
};

}  // namespace tilery::compiler
