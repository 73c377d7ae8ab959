// Finds layers that differ only in their tensors, so that a few can be compiled for them all.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct Sequence;

/// Equal stretches of nodes, one after another. A "layer" here is the unit that repeats: it may
/// begin in the middle of a model's layer, and take in several where kinds of them alternate.
struct Layers {
  /// Inputs, or outputs, of which every layer has one, evenly spaced among the whole graph's.
  struct Family {
    bool is_output = false;
    int64_t first = 0;
    int64_t step = 0;

    [[nodiscard]] int64_t of(int64_t layer) const { return first + layer * step; }
  };

  int64_t count = 0;
  int64_t kept = 0;  ///< the first so many are compiled. An even number is left out
  std::vector<Family> families;
  std::map<std::string, std::string> next_source;  ///< each module's counterpart in the next layer

  /// The counterpart so many layers later.
  [[nodiscard]] std::string later(std::string source, int64_t layers) const;
};

/// A graph with only the kept layers, the last of which feeds what follows them all.
struct Shortened {
  Graph graph;                   ///< with every input of the whole one, used or not
  std::vector<int64_t> outputs;  ///< where each is among the whole graph's
  std::map<int, Layers> runs;    ///< by a number that tells where each begins
};

/// Nothing if there is no long run of layers, other than those that are `refused`. An estimate
/// needs fewer layers than a compilation does, and may ask for `at_most` so many.
std::optional<Shortened> shorten_layers(const Graph& graph, const std::set<int>& refused,
                                        int64_t at_most = INT64_MAX);
/// The same, where the graph's sequence is at hand.
std::optional<Shortened> shorten_layers(const Graph& graph, const Sequence& sequence,
                                        const std::set<int>& refused, int64_t at_most);

/// Front ends make their outputs last, and a kernel runs when its result is asked for. If repeated
/// layers have such outputs, this is the graph with each made in its own layer.
std::optional<Graph> with_outputs_in_layers(const Graph& graph);

}  // namespace tilery::compiler
