// A loop nest's tile program. Its instructions depend only on the tile sizes, so a search builds
// them once and then rearranges the loops around them.
#pragma once

#include <optional>
#include <vector>

#include "schedule/nest/problem.hpp"
#include "schedule/search.hpp"

namespace tilery::compiler {

/// How a term's elements lie in a tile.
struct View {
  int term = -1;                 ///< -1 for the kernel's result
  AxisSet axes = 0;              ///< it is filled again whenever the tile moves along one of these
  std::vector<int64_t> strides;  ///< of each axis, in elements
  std::vector<const Side*> sides;  ///< the problem's, innermost first
  arch::ElementType type = arch::Type::fp32;
  int64_t elements = 1;
  tile::Operand address;
  /// It is a window on a resident buffer, so it has no room of its own, and is not copied.
  bool is_resident = false;
};

struct TilePlan {
  /// Of a contraction, in the order of a mapping's stagings.
  struct Operand {
    int load = -1;  ///< none if it is resident
    AxisSet axes = 0;
    bool may_multicast = false;
    // For the loops that are set:
    AxisSet sweeps = 0;      ///< those in which it brings the same tiles again, if it can keep them
    int64_t in_a_sweep = 1;  ///< tiles
    int64_t iterations = 1;  ///< of all the loops around it
    int64_t fetches = 1;     ///< of those but its sweeps
    int64_t users = 1;       ///< cores that need the same tiles
    AxisSet shared = 0;      ///< the axes along which those cores differ
    AxisSet uneven = 0;      ///< loops around it that those cores run unequally often
  };
  struct Packed {
    const Problem* problem;
    int term;
    std::vector<size_t> axes;  ///< of its tile, innermost first
  };
  /// Where an operation goes.
  struct Role {
    bool is_early = false;   ///< the matmul or a reduction needs it, if there is either
    bool is_second = false;  ///< it belongs to a chain's second contraction
  };

  /// Of a ragged kernel, as its table has them.
  struct Block {
    tile::Operand first_row;
    tile::Operand group;
    tile::Operand has_group = 1;  ///< 0 for the rows past the last end
  };

  /// Sets the program's splits and loops, but leaves its operations in their order.
  void set_loops(const Mapping& mapping);
  /// Then its slots and its staging.
  Obstacle set_staging(const Mapping& mapping, const arch::ChipSpec& chip);
  /// Of an arranged plan, with the operations in the order of their loops.
  [[nodiscard]] tile::Program ordered() &&;

  tile::Program program;
  std::vector<Role> roles;  ///< of each of its operations
  std::vector<Operand> operands;
  std::vector<AxisSet> main_axes;  ///< of the first two tiles, which the loop order may favour
  Block block;
  std::vector<Packed> packed;  ///< number `i` loads from the buffer `-1 - i`

 private:
  void count_uses(Operand& operand, const Mapping& mapping) const;
  Obstacle stage(const Operand& operand, Staging staging, int64_t copies,
                 const arch::ChipSpec& chip);
  /// Of the operands that are multicast directly, once they are staged.
  Obstacle place(const Mapping& mapping, const arch::ChipSpec& chip);

  AxisSet innermost_ = 0;
  bool is_placed_ = false;  // by the last staging
};

/// The loops that enclose the work that depends on just these axes.
AxisSet loops_around(const Mapping& mapping, AxisSet axes);
/// Those of them that bring the same tiles again, if the tiles can be kept through them.
AxisSet sweeps_of(const Mapping& mapping, AxisSet axes);

/// Nothing if some instruction would need more dimensions than it has. It refers to `problem`.
/// It takes over the memory of a `spent` plan, since a search makes thousands.
std::optional<TilePlan> plan_tile(const Problem& problem, const Tiling& tiling,
                                  const Residents& residents, const arch::ChipSpec& chip,
                                  TilePlan spent = {});

}  // namespace tilery::compiler
