// Rewrites a graph as one that fusion and the chip's engines can take.
#pragma once

#include <map>
#include <set>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct Expansion {
  Graph graph;
  std::set<int> stored;  ///< nodes whose users would repeat their work if they were fused
  /// While it is being made, the same of each loop's body. They then join `stored`, numbered as by
  /// `body_offsets`.
  std::map<int, std::set<int>> stored_in_bodies;
  std::map<int, Value> ranks;  ///< of the keys of each sort that found them: its inverse
};

/// The same computation with no scan or sort, no scatter that adds in a type other than fp32 or
/// int32, and no updated weight: those become inputs. An int64 that is discarded cannot overflow.
/// A loop's count is one less than it was, and at least -1, and its flag is an int32, 0 or 1.
/// Each ragged contraction has its table of blocks, which suit the chip.
Expansion expand(const Graph& graph, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
