// Divides a graph's work along one digit of the chips' numbers. A plan is several such passes,
// each over the graph that the one before left a chip.
#pragma once

#include <optional>
#include <vector>

#include "partition/roles.hpp"

namespace tilery::compiler {

struct Pass {
  /// What a product divides if none of its operands is sharded yet.
  enum class Kind : uint8_t {
    batch,
    context,  ///< the tokens, or else the positions of a cache
    weights,  ///< their columns, and attention by key head
    queries,  ///< likewise, but the queries of each key head if that is better balanced
  };

  Kind kind = Kind::weights;
  Digit digit;
  bool divides_groups = false;  ///< of ragged products; or else their columns

  [[nodiscard]] bool divides_data() const { return kind == Kind::batch || kind == Kind::context; }
};

struct Sharding {
  /// What every part runs. Its inputs and outputs are its parts of the whole graph's.
  Graph graph;
  std::vector<ShardSpec> inputs;
  std::vector<ShardSpec> outputs;
  /// The fewest units, such as key heads, that a product was divided in very unevenly; or 0.
  int64_t scarce_units = 0;
};

/// By how they are declared, and by their axes.
std::vector<InputRole> input_roles(const Graph& graph, const Pass& pass);

/// The last input of `graph` is the chip's number. What is not divided is computed by every part.
Sharding shard(const Graph& graph, const Pass& pass, const std::vector<InputRole>& inputs,
               const arch::ChipSpec& chip);

/// The same graph with that input, which is a weight unless the graph is a loop's body.
Graph with_place(Graph graph, bool is_weight = true);

}  // namespace tilery::compiler
