// The choices that fit one kernel onto one chip.
#pragma once

#include <array>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "cost/price.hpp"
#include "kernel/kernel.hpp"
#include "schedule/stages.hpp"

namespace tilery::compiler {

/// A kernel with all that does not depend on its mapping worked out.
struct Problem {
  Problem(Kernel unmapped, const std::vector<Buffer>& all_buffers, bool may_pack);

  Kernel kernel;
  std::vector<Stage> stages;
  std::vector<AxisSet> axes;             ///< of each term
  std::vector<std::vector<Side>> sides;  ///< of each term that reads memory
  std::vector<bool> in_dram;             ///< likewise; otherwise it is in the shared SRAM
  bool output_in_dram = true;
  int contraction = -1;   ///< its term, if there is one
  int64_t sram_room = 0;  ///< bytes of the shared SRAM that its operands may pass through

  /// Operands of the contraction that are read as a row of finished tiles; see packing.hpp.
  std::vector<int> packed;

  /// Buffers that lie in the scratchpads, with the address there of their element 0 on each core.
  std::map<int, std::vector<int64_t>> residents;

  [[nodiscard]] bool can_pack(int term) const;
  [[nodiscard]] bool is_looked_up(int term) const {
    return kernel.lookup && kernel.lookup->operand == term;
  }
  [[nodiscard]] size_t rank() const { return kernel.extents.size(); }
  [[nodiscard]] bool is_reduced(size_t axis) const { return contains(kernel.reduced, axis); }
  /// The innermost axis; in a contraction, of those that are not summed over.
  [[nodiscard]] size_t innermost_lane_axis() const;
  /// Whether cores can share the axis. Only one core's stores keep a scatter's indices in order.
  [[nodiscard]] bool can_split(size_t axis) const;

 private:
  /// Gives a load's tile an element for each point of the first `count` axes.
  void spell_out(int term, size_t count);
};

struct Tiling {
  Shape sizes;
  size_t lane_axis = 0;  ///< innermost in the scratchpad, where it lies along the vector lanes
  bool operator==(const Tiling&) const = default;
};

/// How the tiles of one of a contraction's operands reach a core.
struct Staging {
  enum class Keep { nowhere, scratchpad, shared_sram };

  /// Where they stay while the loops that the operand does not depend on come round again.
  Keep keep = Keep::nowhere;
  /// So many cores each fetch a slice of a tile, and pass it to the others through the shared SRAM.
  /// With 0, each core reads the whole tile where it lies.
  int64_t sharers = 0;
  bool operator==(const Staging&) const = default;
};

struct Mapping {
  Tiling tiling;
  /// Cores that share out each axis's tiles; 1 for a reduced axis.
  std::vector<int64_t> split;
  /// The axes on which a core has several tiles, outermost first. The reduced ones come last.
  std::vector<size_t> loops;
  std::array<Staging, 2> stagings{};  ///< of the streamed operand, and of the stationary one
  int64_t copies =
      2;  ///< buffering depth of a tile that the innermost loop refills, or a multicast's slice
  int64_t sums = 2;  ///< copies of the accumulators' tile, if it is refilled
  double estimate = std::numeric_limits<double>::infinity();  ///< of its cycles

  /// Of the choices, and not of the estimate.
  bool operator==(const Mapping& other) const;
  [[nodiscard]] int64_t cores() const;
  /// How many loops enclose the work that depends on just these axes.
  [[nodiscard]] size_t depth_of(AxisSet axes) const;
};

}  // namespace tilery::compiler
