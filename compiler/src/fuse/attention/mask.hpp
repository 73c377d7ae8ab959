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

  /// The removed keys then do count in a row that has no better ones.
  [[nodiscard]] bool is_finite() const { return std::isfinite(value); }
};

/// A key counts only where `index + sign * term >= 0`. The index's step along the keys is 1 or -1.
struct MaskCondition {
  AffineIndex index;
  int term = -1;     ///< an integer that is the same for every key, or -1 for none
  int64_t sign = 0;  ///< 1 or -1, with a term
  MaskFill fill;
};

/// One way in which the score removes keys, by a term that does not depend on the product.
struct MaskTest {
  enum Kind : uint8_t { keeps_if_true, keeps_if_false, bias };  ///< a bias keeps if above the fill

  int term = -1;
  Kind kind = bias;
  MaskFill fill;
  bool is_linear = false;  ///< the conditions say all that it does
};

struct Mask {
  std::vector<MaskCondition> conditions;
  std::vector<MaskTest> tests;
  std::vector<int> flags;   ///< loads of bool, without which a key has minus infinity
  bool is_complete = true;  ///< nothing but its tests can remove a key

  /// Forgets the tests and the conditions whose fill is finite.
  void drop_finite();
};

Mask read_mask(const Expression& expression, int score, const Shape& extents);

}  // namespace tilery::compiler
