// What a graph asks of any machine, whatever its tiles and layouts. The GPUs' roofline uses it.
#pragma once

#include <cstdint>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct GraphNeeds {
  /// For each input, those that are read, once each, and those that an update changes. Weights
  /// count for no more than what is made of them once. It errs low, except that a gather's or a
  /// scatter's indices are taken to differ from one another.
  std::vector<int64_t> input_bytes;
  /// Indices choose among products, or among matrices to multiply by, as in a mixture of experts.
  /// A machine with dynamic shapes could then do less than the graph says.
  bool has_spare_work = false;
};

GraphNeeds find_graph_needs(const Graph& graph);

}  // namespace tilery::compiler
