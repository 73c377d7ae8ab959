// Finds where a graph's nodes repeat.
#pragma once

#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Steps that follow each other, with the same nodes in the same order but for where their views
/// begin. Each operand is one value for them all, or lies as far back in each.
struct StepRun {
  int begin = 0;
  int period = 0;  ///< nodes in a step
  int count = 0;   ///< of steps

  [[nodiscard]] int end() const { return begin + period * count; }
  [[nodiscard]] bool holds(Value value) const { return begin <= value.id && value.id < end(); }
};

/// Fewer steps than this are left as they are, since a loop would save little.
inline constexpr int kMinSteps = 16;

/// For each node, a number that it shares with those that differ only in their operands and in the
/// offsets of their views.
std::vector<int> node_kinds(const Graph& graph);

/// In order, and apart. Each step holds a product or a reduction: steps of maps alone would share
/// their kernels if they stayed as they are. They begin where least passes from one to the next.
std::vector<StepRun> find_runs(const Graph& graph, const std::vector<int>& kinds);

}  // namespace tilery::compiler
