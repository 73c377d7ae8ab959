// Divides a graph's work among a ring of chips: tensor parallelism.
#pragma once

#include <vector>

#include "kernel/kernel.hpp"
#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct Sharding {
  /// What every chip runs. Its inputs and outputs are the parts of the whole graph's, and then it
  /// has one more weight: the chip's place in the ring.
  Graph graph;
  /// The whole graph's, each with its `block_size`.
  std::vector<Executable::Tensor> inputs;
  std::vector<Executable::Tensor> outputs;
};

/// `chips` is 2 or more. What cannot be divided evenly is computed by every chip.
Sharding shard(const Graph& graph, int64_t chips);

/// For each kernel of one chip's schedule, whether the chips compute different things in it.
/// `inputs` are as in `Sharding`.
std::vector<bool> divided_kernels(const std::vector<Executable::Tensor>& inputs,
                                  const Schedule& schedule);

}  // namespace tilery::compiler
