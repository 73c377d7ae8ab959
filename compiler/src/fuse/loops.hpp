// A loop's body is fused as a graph of its own, and its kernels then take their place in the loop.
#pragma once

#include <set>

#include "kernel/kernel.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// All the passes from an expanded graph to its kernels, for the graph and for each loop's body.
/// `forced` is as for `fuse`. It and the kernels number the bodies' nodes as `body_offsets` does.
Schedule fuse_with_loops(const Graph& graph, const arch::ChipSpec& chip,
                         const std::set<int>& forced);

}  // namespace tilery::compiler
