// Recognises how a mixture of experts sorts its tokens' choices, and reads the tokens in that
// order.
#pragma once

#include <optional>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Indices that are the positions of a sort with one axis, divided by `choices` and rounded down.
struct SortedIndices {
  Value sort;
  int64_t choices = 1;
};

std::optional<SortedIndices> as_sorted_indices(const Graph& graph, Value indices);

/// The sort in whose order a ragged product's rows were gathered, if they were.
std::optional<Value> sort_behind(const Graph& graph, Value rows);

}  // namespace tilery::compiler
