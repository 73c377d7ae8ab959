// What a kernel that computes softmax(score(q . k)) . v holds beyond its expression.
#pragma once

#include <array>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// The mask removes every key above `slope * query + offset - shift`, or, for a lower bound, below
/// `slope * query + offset + shift`.
struct KeyBound {
  bool is_upper = true;
  int64_t slope = 0;
  int64_t offset = 0;
  /// The term that loads it from the skip table, which an earlier kernel works out from the mask;
  /// or -1 if it is 0. A timing-only run that lacks the mask reads 0, and so skips no key.
  int shift = -1;
  bool operator==(const KeyBound&) const = default;
};

/// Axes that are not named here are batch axes. Numbers that are not axes are the kernel's terms.
struct Attention {
  static constexpr size_t kKeyAxis = 0;
  static constexpr size_t kDepthAxis = 1;
  static constexpr size_t kSecondDepthAxis = 2;
  static constexpr size_t kNoAxis = 3;  ///< has the extent 1
  static constexpr AxisSet kDepthAxes = only(kDepthAxis) | only(kSecondDepthAxis);
  static constexpr int64_t kTurnSlots = 4;

  size_t value_axis = kNoAxis;
  /// The keys and the values are the same along both of these.
  size_t query_axis = kNoAxis;
  size_t group_axis = kNoAxis;

  int product = -1;  ///< of the keys (its argument 0) and the queries
  int score = -1;    ///< a map of the product. The terms up to this one are all that it needs
  /// If set, one like it over the second depth, which is summed into it before the score sees it.
  int second_product = -1;
  int values = -1;
  /// By the axis that each is summed over: the values, the keys and the second product's keys. If
  /// set, that load is of 8-bit numbers, and this map of it and its scales takes its place.
  std::array<int, kNoAxis> widened = {-1, -1, -1};
  int sink = -1;      ///< if set, one more score in each row's softmax, which has no value
  int partials = -1;  ///< room for cores to pass each other sums, if they may share a row's keys
  /// If the values are the start of the keys, room for each core to transpose `kTurnSlots` tiles
  /// of weights, of `turn_elements` each.
  int turning = -1;
  int64_t turn_elements = 0;
  /// If set, it loads a page's number for each `page_size` keys; its step along them is a page's. A
  /// load with an `index_limit` is then of a pool: its page lies `index_stride` times that number
  /// further on, and its steps along the table's other axes only tell sequences apart.
  int page_table = -1;
  int64_t page_size = 1;

  std::vector<KeyBound> bounds;  ///< those with a shift come last
  /// The keys by which a run-time upper bound moves with each query, as a causal one does. The
  /// search expects the last query to see the last key.
  int64_t diagonal = 0;
  /// Queries that share an entry of the skip table; only the first block may have fewer.
  int64_t skip_block = 1;
  /// If not 0, keys are skipped whose mask is finite. That is right only while each row's largest
  /// score is above minus this, and, for a mask that is added, below it too.
  double score_limit = 0;
  bool mask_is_added = false;
  bool empty_rows_are_zero = false;  ///< otherwise they are NaN
  std::vector<DType> casts;          ///< that the result goes through; the last is its type

  [[nodiscard]] bool has_skip_table() const { return !bounds.empty() && bounds.back().shift >= 0; }
  bool operator==(const Attention&) const = default;
};

}  // namespace tilery::compiler
