// Predicts a launch from the graph that a chip runs, with no fusion and no mapping. It only has to
// tell which plans are worth compiling.
#pragma once

#include <map>

#include "roll/layers.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// In cycles.
struct Estimate {
  double total = 0;
  // Parts of it, which may overlap, and which bound what more chips could do.
  double links = 0;
  double fixed = 0;       ///< of starting kernels
  double arithmetic = 0;  ///< on the arrays and the lanes
  double weights = 0;     ///< of reading those that every token meets
  double other_reads = 0;

  void add(const Estimate& other, double times = 1);
};

struct ChipWork {
  const Graph& graph;
  const std::map<int, Layers>& runs;  ///< of layers that were left out of it
  bool has_weights_in_sram = false;
};

Estimate estimate(const ChipWork& work, const arch::ChipSpec& chip);

/// The most bytes that a product's operand and result take together.
int64_t largest_activations(const Graph& graph);

}  // namespace tilery::compiler
