// A loop nest, ready to be tiled.
#pragma once

#include <bit>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernel/kernel.hpp"
#include "schedule/stages.hpp"

namespace tilery::compiler {

/// In a tile of a scan. Each is an instruction.
inline constexpr int64_t kMaxScanSteps = 32;

/// A kernel with all that does not depend on its mapping worked out.
struct Problem {
  Problem(Kernel unmapped, const std::vector<Buffer>& all_buffers, bool may_pack);

  Kernel kernel;
  std::vector<Stage> stages;
  std::vector<AxisSet> axes;             ///< of each term
  std::vector<std::vector<Side>> sides;  ///< of each term that reads memory
  std::vector<bool> in_dram;             ///< likewise; otherwise it is in the shared SRAM
  std::vector<Side> axis_sides;          ///< along each axis alone, with its stride in the output
  bool output_in_dram = true;
  bool last_state_in_dram = true;
  int contraction = -1;     ///< its term, if there is one
  bool sums_codes = false;  ///< its lanes multiply narrow weights, and sum the products
  int64_t sram_room = 0;    ///< bytes of the shared SRAM that its operands may pass through

  /// Weights, and their scales, that are read as a row of finished tiles; see packing.hpp.
  std::vector<int> packed;

  std::shared_ptr<Problem> producer;  ///< of a chain, whose nests share their axes
  AxisSet walked = 0;                 ///< all the axes, but those of a chain's other part
  AxisSet whole = 0;                  ///< that a tile must cover
  AxisSet scanned = 0;                ///< as of the kernel

  /// The fastest fold of each vector instruction so far. Many tilings have the same epilogue.
  mutable std::unordered_map<std::string, int64_t> folds;

  [[nodiscard]] bool is_looked_up(int term) const {
    return kernel.lookup && kernel.lookup->operand == term;
  }
  [[nodiscard]] bool has_blocks(size_t axis) const {
    return kernel.ragged && kernel.ragged->row_axis == axis;
  }
  /// The size of every tile along the axis, or 0 if the mapping chooses it.
  [[nodiscard]] int64_t fixed_size(size_t axis) const;
  /// Tiles along the axis; of blocks, the most that there can be.
  [[nodiscard]] int64_t tiles(size_t axis, int64_t size) const;
  [[nodiscard]] size_t rank() const { return kernel.extents.size(); }
  [[nodiscard]] bool is_reduced(size_t axis) const { return contains(kernel.reduced, axis); }
  /// Whether each tile along the axis goes on from the one before, on one core, in an inner loop.
  [[nodiscard]] bool is_sequential(size_t axis) const {
    return contains(kernel.reduced | scanned, axis);
  }
  /// Whether it or its producer has a contraction.
  [[nodiscard]] bool multiplies() const {
    return contraction >= 0 || (producer && producer->contraction >= 0);
  }
  /// Whether the producer makes this term's tiles.
  [[nodiscard]] bool is_produced(int term) const {
    return producer && kernel.expression[term].reads(producer->kernel.output.buffer);
  }
  /// The innermost axis; in a contraction, of those that are not summed over.
  [[nodiscard]] size_t innermost_lane_axis() const;
  /// The producer's, when this one's is `lane_axis`.
  [[nodiscard]] size_t producer_lane_axis(size_t lane_axis) const;
  /// The innermost of the reduced axes.
  [[nodiscard]] size_t depth_axis() const { return std::bit_width(kernel.reduced) - 1; }
  /// Whether cores can share the axis, in tiles of this size. Only one core's stores keep a
  /// scatter's indices in order, so those that may be equal must lie in one tile.
  [[nodiscard]] bool can_split(size_t axis, int64_t size) const;

 private:
  void choose_packed(const std::vector<Buffer>& buffers);
  /// Gives a load's tile an element for each point of the first `count` axes.
  void spell_out(int term, size_t count);
};

}  // namespace tilery::compiler
