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

/// Of each run, an estimate keeps so many.
inline constexpr int64_t kEstimatedLayers = 3;

/// What is divided, for one pipeline.
struct Prepared {
  /// `kept` is of the stage's graph, if that was shortened.
  Prepared(const Staged& staged, std::optional<Shortened> kept);

  [[nodiscard]] const std::map<int, Layers>& runs() const;

  std::map<size_t, Staged::Home> inputs;  ///< as in `Staged`, as are the next
  std::map<size_t, Staged::Home> outputs;
  std::optional<Shortened> shortened;
  /// With its contractions in the order that they will have, and with what its ragged products know
  /// of their routing.
  Graph graph;
};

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

/// Sets the placements of a whole graph's `interface`, which has its plan. Throws
/// `IrregularLayers`.
void place_tensors(const Prepared& prepared, const Division& division, Executable& interface);

}  // namespace tilery::compiler
