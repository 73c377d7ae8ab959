// Writes a contraction as a sum, by following one operand back through linear primitives.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "kernel/element.hpp"

namespace tilery::compiler {

/// `result += scale * other * source`, at each point of a nest.
struct Summand {
  Shape extents;
  AffineIndex result;  ///< the place in the contraction's, in row-major order
  Element other;
  Element source;
  double scale = 1;
};

/// Whether it is a float that only moves, converts, adds or scales by a constant.
bool is_linear(const Graph& graph, const ir::Node& node);

/// Follows operand `side` through the linear nodes in `between`, so that no source is one of them.
/// Nothing if that takes many summands, or passes a rounding coarser than the operand's own.
std::optional<std::vector<Summand>> find_summands(const Graph& graph, Value contraction,
                                                  size_t side, const std::set<int>& between);

}  // namespace tilery::compiler
