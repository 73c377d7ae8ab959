// What products and memory take on a chip, roughly, and before any kernel is mapped.
#pragma once

#include <vector>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Of each node, the bytes behind it: a view or a map has no more than its operands.
struct Footprints {
  explicit Footprints(const Graph& graph);

  std::vector<double> all;
  std::vector<double> of_inputs;  ///< those that lie in the graph's inputs
};

/// On all of a chip's arrays, with the passes that its shape leaves part empty. Of a ragged
/// product, those of its busiest chip.
double arithmetic_cycles(const Graph& graph, const ir::Node& product, const arch::ChipSpec& chip);

/// The share of its second operand that a product reads, likewise.
double share_read(const Graph& graph, const ir::Node& product);

/// Of a stream from the memory that holds the tensors.
double memory_cycles(double bytes, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
