// Reads the limits on the keys out of the expression of a score.
#pragma once

#include <cmath>
#include <vector>

#include "kernel/expression.hpp"

namespace tilery::compiler {

/// The very low number that a removed key gets.
struct MaskFill {
  double value = 0;
  bool is_added = false;  ///< to its score, rather than put in its place
};

/// A key counts only where `index + sign * term >= 0`. The index's step along the keys is 1 or -1.
struct MaskCondition {
  AffineIndex index;
  int term = -1;     ///< an integer that is the same for every key, or -1 for none
  int64_t sign = 0;  ///< 1 or -1, with a term
  MaskFill fill;

  /// The other keys then do count in a row that has no better ones.
  [[nodiscard]] bool is_finite() const { return std::isfinite(fill.value); }
};

struct Mask {
  std::vector<MaskCondition> conditions;
  bool is_complete = true;  ///< nothing else can remove a key
};

Mask read_mask(const Expression& expression, int score, const Shape& extents);

}  // namespace tilery::compiler
