// The graph that every stage of a pipeline runs: what precedes the stages, then one stage between a
// `receive` and a `send`, and then what follows them, on the last one's result.
#pragma once

#include <optional>
#include <vector>

#include "partition/stages.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/plan.hpp"

namespace tilery::compiler {

struct Staged {
  /// Of a tensor that only one stage holds.
  struct Home {
    int64_t stage = 0;
    size_t first = 0;  ///< the first stage's tensor of the same use, which the graph names
  };

  /// With the whole graph's inputs and then the chip's number. The outputs of later stages are
  /// empty.
  Graph graph;
  std::map<size_t, Home> inputs{};
  std::map<size_t, Home> outputs{};
};

/// Nothing if the stages cannot take the batch in `plan.microbatches` pieces that owe nothing to
/// one another.
std::optional<Staged> pipeline(const Graph& whole, const std::vector<PipelineStage>& stages,
                               const Plan& plan, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
