// Recognises indices into a flattened tensor that keep to their own rows, as front ends write a
// gather or a scatter along the last axis.
#pragma once

#include <optional>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Nothing is recognised in a tensor of more elements, as its indices might wrap.
inline constexpr int64_t kLargestIndex = int64_t{1} << 30;

struct RowIndices {
  int64_t stride = 0;  ///< the indices of row r lie in so many places from `r * stride`
  /// If set, each index is its row's first place plus this, which is an error outside the row.
  std::optional<Value> positions;
};

/// N, if the node is `0 <= x && x < N ? x : 0`, as front ends check an index.
std::optional<int64_t> checked_limit(const Graph& graph, const ir::Node& node);

/// Of indices into `places` elements, whose rows are along their last axis. They are not empty.
std::optional<RowIndices> as_row_indices(const Graph& graph, Value indices, int64_t places);

}  // namespace tilery::compiler
