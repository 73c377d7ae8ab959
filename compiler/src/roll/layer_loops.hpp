// From the kernels of a shortened graph to those of the whole, with a loop over each run of layers.
#pragma once

#include "kernel/kernel.hpp"
#include "roll/layers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

/// `schedule` is that of `shortened`, not yet placed in memory, with so many `inputs`. It becomes
/// that of the whole graph, which has so many `outputs`. Throws `IrregularLayers`.
void add_layer_loops(const Shortened& shortened, int64_t inputs, int64_t outputs,
                     Schedule& schedule);

/// Gives the tensors of the layers that were left out the `placement` of the others. Throws
/// `IrregularLayers` if those differ.
void shard_like_kept_layers(const Shortened& shortened, Executable& interface);

/// The main program's kernels as its report lists them: those of a loop over layers once for each
/// iteration, and without its brackets.
std::vector<size_t> listed_kernels(const Schedule& schedule);

}  // namespace tilery::compiler
