// The choices that fit one kernel onto one chip.
#pragma once

#include <array>
#include <limits>
#include <vector>

#include "kernel/access.hpp"

namespace tilery::compiler {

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
  /// So many cores each fetch a slice of a tile, and pass it to the others. With 0, each core reads
  /// the whole tile where it lies.
  int64_t sharers = 0;
  bool is_direct = false;  ///< into their scratchpads, rather than through the shared SRAM
  bool operator==(const Staging&) const = default;
};

/// Each kind of kernel leaves alone the members that mean nothing to it.
struct Mapping {
  Tiling tiling;
  std::vector<int64_t> split;  ///< cores that share out each axis's tiles
  /// The axes on which a core has several tiles, outermost first. The reduced ones come last.
  std::vector<size_t> loops;
  /// Of the streamed operand, the stationary one, and the one that a chain's second product loads.
  std::array<Staging, 3> stagings{};
  int64_t copies =
      2;             ///< slots of a tile that the innermost loop refills, or of a multicast's slice
  int64_t sums = 2;  ///< slots of the accumulators' tile, if it is refilled
  int64_t abreast = 0;  ///< as in `AttentionTiling`, as is the next
  int64_t heads = 1;
  double estimate = std::numeric_limits<double>::infinity();  ///< of its cycles

  /// Of the choices, and not of the estimate.
  bool operator==(const Mapping& other) const {
    return tiling == other.tiling && split == other.split && loops == other.loops &&
           stagings == other.stagings && sums == other.sums && abreast == other.abreast &&
           heads == other.heads && (loops.empty() || copies == other.copies);
  }
};

}  // namespace tilery::compiler
