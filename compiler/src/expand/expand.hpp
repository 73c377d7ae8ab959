// Rewrites a graph as one that fusion and the chip's engines can take.
#pragma once

#include <set>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct Expansion {
  Graph graph;
  std::set<int> stored;  ///< nodes whose users would repeat their work if they were fused
};

/// The same computation with no scan or sort, no scatter that adds in a type other than fp32 or
/// int32, and no updated weight: those become inputs. An int64 that is discarded cannot overflow.
/// Each ragged contraction has its table of blocks, which suit the chip.
Expansion expand(const Graph& graph, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
