// Finds the top-k whose positions only say where a scatter writes one constant.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "expand/candidates.hpp"
#include "kernel/uses.hpp"

namespace tilery::compiler {

struct TopMask {
  Value sort;
  TopChain chain;
  std::set<int> nodes;     ///< from the top-k's places to the scatter's indices
  std::vector<int> joins;  ///< those of them that add other places to each row
  Value scatter;
};

/// If all that the sort leads to, place by place, is the indices of one scatter of a constant.
std::optional<TopMask> as_top_mask(const Graph& graph, const std::vector<Use>& uses, Value sort);

}  // namespace tilery::compiler
