// The work in progress behind `plan_tile`. Each engine's instructions are written in its own file.
#pragma once

#include "schedule/nest/tile_plan.hpp"

namespace tilery::compiler {

/// Neighbouring axes that an instruction can walk as one of its dimensions.
struct Run {
  size_t axis = 0;               ///< the outermost, and the only one that may be ragged
  int64_t scale = 1;             ///< the product of the others' sizes
  std::vector<int64_t> strides;  ///< in each operand
};

class Planner {
 public:
  using Operand = arch::Operand;

  Planner(const Problem& problem, const Tiling& tiling, const arch::ChipSpec& chip);
  std::optional<TilePlan> finish();

 private:
  /// The indexed dimension of a copy.
  struct Indices {
    int term;
    int64_t global_stride;
    int64_t limit;
    Shape along;  ///< the steps of its side
    int64_t local_stride;
  };

  // tile_plan.cpp
  int add_tile(int term, AxisSet axes, arch::ElementType type);
  int add_loaded_tile(int term, const std::vector<size_t>& inner_first);
  /// Gives `stage` a tile for its result, which is also returned, and its instruction.
  std::optional<int> add_stage(const Stage& stage);
  Operand variable(Variable::Kind kind, std::vector<int64_t> steps, int owner = -1);
  Operand address_of(int tile);
  /// What a loaded tile, or the result's, is a copy of.
  [[nodiscard]] const Access& access_of(const Tile& tile) const;
  void view_if_resident(Tile& tile) const;
  /// `scale * sum(steps * i)` at the tile's first point, plus the address of `buffer` if any.
  Operand position(std::vector<int64_t> steps, int64_t scale, int buffer = -1);
  /// `scale` times the length of a side with these steps.
  Operand length(std::vector<int64_t> steps, int64_t scale);
  Operand length(const Run& run);
  /// Not 0 after the first tile of the reduced axes.
  Operand continues_reduction();
  [[nodiscard]] bool is_ragged(AxisSet axes) const;
  /// The runs of `axes`, innermost first, over operands that have these strides along each axis.
  [[nodiscard]] std::vector<Run> runs(
      AxisSet axes, const std::vector<const std::vector<int64_t>*>& strides) const;

  // plan_copies.cpp
  bool add_load(int tile);
  [[nodiscard]] bool is_widening_input(int term) const;
  bool add_store(int tile);
  bool fill_box(arch::CopyFields<Operand>& copy, const Tile& tile, const Access& access,
                std::vector<std::pair<Side, int64_t>> sides);
  /// Makes the last dimension that of `term`'s indices; false if the box has taken it.
  bool fill_indices(arch::CopyFields<Operand>& copy, const Tile& tile, const Term& term);
  bool fill_indices(arch::CopyFields<Operand>& copy, const Indices& indices);
  bool fill_lookup(arch::CopyFields<Operand>& copy, const Tile& tile,
                   std::vector<std::pair<Side, int64_t>> sides);
  void fill_packed(arch::CopyFields<Operand>& copy, const Tile& tile, int buffer);

  // plan_arithmetic.cpp
  bool add_matmul(int streamed, int stationary, int out);
  bool add_vector(const Stage& stage, int out);
  void choose_fold(arch::VectorFields<Operand>& vector, const Stage& stage) const;

  const Problem& problem_;
  const Kernel& kernel_;
  const arch::ChipSpec& chip_;
  std::vector<size_t> lane_order_;  // all axes, innermost first
  std::vector<int> tile_of_;        // each term's, for the vector engine
  TilePlan plan_;
};

}  // namespace tilery::compiler
