// How much of a cache any machine must read, given the masks of the attention that reads it.
#pragma once

#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct NeededKeys {
  /// Each output is the share of some attention's keys that its mask leaves to any query. It errs
  /// low. The inputs are a few small ones of the whole graph, and are named by their positions.
  Graph shares;
  /// For each input that is read only as masked keys and values, those masks' outputs.
  std::vector<std::vector<int64_t>> masks;
  /// For each input, the share of it that sparse attention selects for a query, or else 1.
  std::vector<double> selected;
};

NeededKeys find_needed_keys(const Graph& written);

}  // namespace tilery::compiler
