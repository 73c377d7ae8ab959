// Internal. Tracing writes a Python loop out step by step; this finds the loop again.
#pragma once

#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct Rolled {
  /// The first few steps of a loop in both forms, for timing one against the other.
  struct Trial {
    Graph written_out;
    Graph rolled;
  };

  /// The same computation, with the same inputs and results, in which each long run of equal steps
  /// is a loop.
  Graph graph;
  std::vector<Trial> trials;  ///< one for each kind of loop
};

/// Nothing if there is no such run.
std::optional<Rolled> roll_steps(const Graph& graph);

/// The form in which most of the graph can be loops, unless it has that already:
/// with its steps rolled, or else with each repeated layer making its outputs before the next
/// begins. The second needs no trial.
std::optional<Rolled> form_for_loops(const Graph& graph);

}  // namespace tilery::compiler
