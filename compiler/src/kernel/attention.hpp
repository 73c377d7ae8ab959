// What a kernel that computes softmax(score(q . k)) . v holds beyond its expression.
#pragma once

#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// The mask removes every key above `slope * query + offset + shift`, or, for a lower bound, below
/// `slope * query + offset - shift`.
struct KeyBound {
  /// Memory holds `kTag + span + shift`. Any other number, such as those that a timing-only run
  /// finds there, stands for the shift that removes nothing.
  static constexpr int64_t kTag = 0x5a3c0000;

  bool is_upper = true;
  int64_t slope = 0;
  int64_t offset = 0;
  int shift = -1;    ///< the term that loads it, or -1 if it is 0
  int64_t span = 0;  ///< the shift is within this of 0, and at `span` no key is removed
};

/// Axes that are not named here are batch axes. Numbers that are not axes are the kernel's terms.
struct Attention {
  static constexpr size_t kKeyAxis = 0;
  static constexpr size_t kDepthAxis = 1;
  static constexpr size_t kNoAxis = 2;  ///< has the extent 1

  size_t value_axis = kNoAxis;
  /// The keys and the values are the same along both of these.
  size_t query_axis = kNoAxis;
  size_t group_axis = kNoAxis;

  int product = -1;  ///< of the keys (its argument 0) and the queries
  int score = -1;    ///< a map of the product. The terms up to this one are all that it needs
  int values = -1;
  int partials = -1;  ///< room for cores to pass each other sums, if they may share a row's keys

  std::vector<KeyBound> bounds;
  /// If not 0, the bounds skip keys whose mask is finite. That is right only while each row's
  /// largest score is above minus this, and, for a mask that is added, below it too.
  double score_limit = 0;
  bool mask_is_added = false;
  bool empty_rows_are_zero = false;  ///< otherwise they are NaN
  std::vector<DType> casts;          ///< that the result goes through; the last is its type
};

}  // namespace tilery::compiler
