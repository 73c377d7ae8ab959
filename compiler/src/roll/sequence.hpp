// A graph's nodes in an order in which equal layers are equal stretches.
#pragma once

#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The used nodes other than inputs. A view that only makes a result follows what it is a view of.
std::vector<int> in_layer_order(const Graph& graph);

/// In that order, with each input just before its first use.
struct Sequence {
  /// Its operands, uses and updates are positions among the items.
  struct Item {
    int node = 0;
    int kind = 0;  ///< equal if the nodes differ only in their operands, names and modules
    std::vector<int> operands;
    int last_use = 0;
    std::vector<int64_t> places;  ///< among the inputs if it is one, and then among the outputs
    std::vector<int> updates;     ///< the inputs that it is the new value of
  };

  explicit Sequence(const Graph& graph);

  std::vector<Item> items;
  std::vector<int> position;  ///< of each node among the items, or -1
};

}  // namespace tilery::compiler
