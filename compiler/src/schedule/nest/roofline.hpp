// A floor on the cycles of a plain contraction's mappings, from the sizes of its tiles alone. It
// spares planning and pricing those that plainly lose.
#pragma once

#include "schedule/mapping.hpp"
#include "schedule/nest/problem.hpp"

namespace tilery::compiler {

/// It must never exceed what the cost model gives, or the search would miss a gain.
class Roofline {
 public:
  static bool suits(const Problem& problem);

  Roofline(const Problem& problem, const Shape& sizes, const arch::ChipSpec& chip);

  /// With this split, whatever the loops.
  [[nodiscard]] double arithmetic(const Shape& split) const;
  /// With the mapping's split and loops, whatever its staging.
  [[nodiscard]] double floor(const Mapping& mapping) const;

 private:
  struct Axis {
    int64_t count = 1;
    bool is_ragged = false;
    double last_share = 0;  ///< the least of a whole tile's matmul that a ragged one takes
  };

  /// Of a load or the store.
  struct Copy {
    AxisSet axes = 0;
    double bytes = 0;  ///< of a whole tile
    bool in_dram = false;
    bool is_operand = false;
    bool is_store = false;
  };

  /// The most tiles that any core takes along the axis, if a ragged one counts for `last_share`.
  [[nodiscard]] double busiest(size_t axis, int64_t split, double last_share) const;

  const Problem& problem_;
  const arch::ChipSpec& chip_;
  std::vector<Axis> axes_;
  std::vector<Copy> copies_;
  double matmul_ = 0;  // cycles, for a whole tile
  double loaded_ = 0;  // bytes, in one tile of each load
};

}  // namespace tilery::compiler
