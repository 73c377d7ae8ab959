// Shards a product: as an operand is, or else as the pass would have it.
#pragma once

#include <map>

#include "partition/lookahead.hpp"
#include "partition/shard.hpp"

namespace tilery::compiler {

class ProductSharder {
 public:
  ProductSharder(const Graph& graph, const Pass& pass, const Roles& roles, Parts& parts,
                 const arch::ChipSpec& chip)
      : graph_(graph),
        pass_(pass),
        ways_(pass.digit.ways),
        roles_(roles),
        parts_(parts),
        lookahead_(graph, roles, parts),
        chip_(chip) {}

  void settle(Value product);
  /// As in `Sharding`.
  [[nodiscard]] int64_t scarce_units() const { return scarce_units_; }

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] int64_t elements(Value value) const { return node(value).type.elements(); }

  bool follow_operand(Value product);
  bool divide_data(Value product);
  bool divide_groups(Value product);
  /// Each part multiplies the rows of its own tokens, by all the groups.
  bool divide_routes(Value product);
  bool divide_weights(Value product, size_t side);
  bool divide_depth(Value product, size_t side);
  bool divide_activations(Value product);
  /// Shards it along a letter. If that is summed over, its result is a partial sum.
  void divide(Value product, char letter, ShardSpec spec);
  /// Settles it, and gathers it at once if a gather further on would move more.
  void begin(Value product, ShardSpec spec, bool leads_on);

  /// The ways to shard its result along this factor's letters, the longest first.
  [[nodiscard]] std::vector<ShardSpec> candidates(Value product, const Factor& factor) const;
  /// Whether sharding it saves more time than a collective on its result takes, or much memory.
  [[nodiscard]] bool pays(Value product, ShardSpec spec, ir::Collective::Kind kind) const;
  /// The cast to a narrower type that alone uses `value`, or else `value`.
  [[nodiscard]] Value narrowed(Value value) const;

  const Graph& graph_;
  const Pass& pass_;
  const int64_t ways_;
  const Roles& roles_;
  Parts& parts_;
  const Lookahead lookahead_;
  const arch::ChipSpec& chip_;
  std::map<std::pair<int, int64_t>, Moves::OwnGroups> own_groups_;  // by the ends and the rows
  std::map<std::pair<int, int>, Value> routed_ends_;                // by the ends and the window
  int64_t scarce_units_ = 0;
};

}  // namespace tilery::compiler
