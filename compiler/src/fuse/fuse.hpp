#pragma once

#include <set>

#include "kernel/kernel.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Groups an expanded graph into kernels and lays out the buffers between them. Each `forced`
/// node is stored, not fused into its users. No contraction is computed twice.
/// `layouts` is empty, or says where the inputs of a loop's body lie.
Schedule fuse(const Graph& graph, const arch::ChipSpec& chip, std::set<int> forced,
              std::span<const AffineIndex> layouts);

}  // namespace tilery::compiler
