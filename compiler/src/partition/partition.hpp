// From a plan to the graph that each chip runs, and to where each tensor lies.
#pragma once

#include <optional>
#include <vector>

#include "partition/pipeline.hpp"
#include "roll/layers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

/// For each input, where it lies already, if it does. It may be empty.
using Placements = std::vector<std::optional<Placement>>;

/// What each stage of a plan with several working chips runs. Throws `Error` if the graph does not
/// have the plan's pipeline.
Staged stage_of(const Graph& whole, const Plan& plan, const arch::ChipSpec& chip);

/// The same computation, as it is best divided: with its contractions in the order that they will
/// have, and with what its ragged products know of their routing.
Graph prepare_to_divide(const Graph& graph);

struct Division {
  Graph graph;
  std::vector<std::vector<Split>> inputs;
  std::vector<std::vector<Split>> outputs;
  int64_t scarce_units = 0;  ///< as in `Sharding`, of the tensor parallelism
};

/// Shards what one stage runs, whose last input is the chip's number, by a plan that leaves nothing
/// open.
Division divide(const Graph& stage, const Plan& plan, const Placements& given,
                const arch::ChipSpec& chip);

/// Sets the placements of a whole graph's `interface`, which has its plan. `shortened` is what
/// was divided, if not all of `staged`. Throws `IrregularLayers`.
void place_tensors(const Staged& staged, const std::optional<Shortened>& shortened,
                   const Division& division, Executable& interface);

}  // namespace tilery::compiler
