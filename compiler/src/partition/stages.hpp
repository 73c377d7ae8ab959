// Finds a graph's layers as the stages of a pipeline. Every chip runs the same code, so the stages
// must be equal but for their own tensors, and each hand one tensor to the next.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct PipelineStage {
  Value in;
  Value out;
  std::map<int, int> first_of;  ///< for each of its own nodes and inputs, the first stage's
  std::vector<size_t> outputs;  ///< of the graph, that it makes, in the same order in each stage
  std::vector<size_t> updates;  ///< likewise
};

/// Each has as many layers as can be. Any that are left over are in none.
std::optional<std::vector<PipelineStage>> find_stages(const Graph& graph, int64_t count);

}  // namespace tilery::compiler
