// Reads the limits on the keys out of the expression of a score.
#pragma once

#include <vector>

#include "fusion/expression.hpp"

namespace tilery::compiler {

/// A key counts only where `index + sign * term >= 0`. The index's step along the keys is 1 or -1.
struct MaskCondition {
  AffineIndex index;
  int term = -1;     ///< an integer that is the same for every key, or -1 for none
  int64_t sign = 0;  ///< 1 or -1, with a term
  /// The other keys get a score that is very low but finite, so they do count in a row that has no
  /// better ones.
  bool is_finite = false;
};

struct Mask {
  std::vector<MaskCondition> conditions;
  bool is_complete = true;  ///< nothing else can remove a key
};

Mask read_mask(const Expression& expression, int score, const Shape& extents);

}  // namespace tilery::compiler
