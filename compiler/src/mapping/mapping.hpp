// The choices that fit one kernel onto one chip.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "fusion/kernel.hpp"
#include "lanes/stages.hpp"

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
  int contraction = -1;  ///< its term, if there is one

  /// Operands of the contraction that are read as a row of finished tiles; see packing.hpp.
  std::vector<int> packed;
  /// The one among them whose row is in the shared SRAM, if any.
  int staged = -1;
  bool stages_packed = false;  ///< it is copied there from a row that the set-up program made
  /// This kernel writes such a row.
  bool packs_output = false;

  [[nodiscard]] bool can_pack(int term) const;
  [[nodiscard]] size_t rank() const { return kernel.extents.size(); }
  [[nodiscard]] bool is_reduced(size_t axis) const { return contains(kernel.reduced, axis); }
  /// Whether cores can share the axis. Only one core's stores keep a scatter's indices in order.
  [[nodiscard]] bool can_split(size_t axis) const;

 private:
  /// Gives a load's tile an element for each point of the first `count` axes.
  void spell_out(int term, size_t count);
};

struct Tiling {
  Shape sizes;
  size_t lane_axis = 0;  ///< innermost in the scratchpad, where it lies along the vector lanes
};

struct Mapping {
  Tiling tiling;
  /// Cores that share out each axis's tiles; 1 for a reduced axis.
  std::vector<int64_t> split;
  /// The axes on which a core has several tiles, outermost first. The reduced ones come last.
  std::vector<size_t> loops;
  double estimate = std::numeric_limits<double>::infinity();  ///< of its cycles

  [[nodiscard]] int64_t cores() const;
  /// How many loops enclose the work that depends on just these axes.
  [[nodiscard]] size_t depth_of(AxisSet axes) const;
};

/// Such as "tile 14x64x(64) of 56x64x(576), cores 4x1x1, loops i2"; reduced axes are bracketed.
std::string describe(const Kernel& kernel, const Mapping& mapping);

}  // namespace tilery::compiler
