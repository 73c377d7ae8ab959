// What a run of steps takes, carries and gives, if it can be a loop.
#pragma once

#include <optional>
#include <set>

#include "roll/runs.hpp"

namespace tilery::compiler {

/// Nodes are named as in the first step.
struct LoopPlan {
  /// Parts of a concatenation, one from each step in order.
  struct Stack {
    int concatenation = 0;
    size_t first_part = 0;
    int node = 0;
    std::vector<int> moves;  ///< that make the first part of that node
  };

  StepRun run;
  std::set<int> carried;  ///< which the next step reads
  std::vector<Stack> stacks;
};

/// How far a view's offsets move from the first step to the second; none for any other node.
std::vector<int64_t> offset_steps(const Graph& graph, const StepRun& run, int node);

/// Nothing if the steps are irregular, or if what follows needs anything of them but stacks and the
/// last step's carried values. `uses` counts each node's appearances as an operand or a result.
std::optional<LoopPlan> plan_loop(const Graph& graph, const std::vector<int>& kinds,
                                  const std::vector<int>& uses, const StepRun& run);

}  // namespace tilery::compiler
