// Builds the graph that each chip runs, making each value in whichever shard specs are asked of it.
#pragma once

#include <map>
#include <vector>

#include "partition/moves.hpp"

namespace tilery::compiler {

/// Nothing is built until it is asked for. So a weight or a cache, which the host can distribute in
/// any way, takes the shard spec that its first user wants, and a collective goes wherever along a
/// chain of nodes it moves the fewest bytes. Values are those of the whole graph, unless they are
/// called local.
class Parts {
 public:
  /// What a collective adds to a `price`, beside its bytes.
  static constexpr double kLinkPrice = 0x1p44;

  /// The last input of `whole` is the chip's number.
  Parts(const Graph& whole, Digit digit);

  /// The shard spec in which it comes about: whole, unless it has been settled otherwise.
  [[nodiscard]] ShardSpec spec_of(Value value) const { return states_[value.id].spec; }
  [[nodiscard]] bool is_made(Value value) const { return !states_[value.id].made.empty(); }
  /// Of `get`: the bytes that it would move. It is 0 if it needs no link, and no copy out of a
  /// whole tensor.
  [[nodiscard]] double price(Value value, ShardSpec spec) const;

  /// The local value that holds a chip's part. The shard spec must suit the value.
  Value get(Value value, ShardSpec spec);
  /// Computes it now in a shard spec that the rules allow, or as the given local value.
  void settle(Value value, ShardSpec spec);
  void settle(Value value, ShardSpec spec, Value local);
  /// It is linear in operands that are partial sums, so the parts may compute it before they add.
  void defer_sum(Value value) { states_[value.id].spec = kPartialSpec; }
  /// Its other shard specs are now moved from those that it has, and never computed anew.
  void seal(Value value) { states_[value.id].is_sealed = true; }

  /// The walk over the whole graph has left its next node behind.
  void advance() { passed_.push_back(local_.nodes().size()); }

  /// Its inputs are in no useful order, and `finish` adds its results.
  Graph& local() { return local_; }
  Moves& moves() { return moves_; }
  [[nodiscard]] const ShardRules& rules() const { return rules_; }
  /// The shard spec in which the host finds an output.
  [[nodiscard]] ShardSpec output_spec(Value value) const;
  /// The local graph, with the whole one's inputs and results. Lists the outputs' shard specs.
  Graph finish(std::vector<ShardSpec>& outputs);

 private:
  struct State {
    ShardSpec spec;
    std::map<ShardSpec, Value> made;
    bool is_sealed = false;
  };
  using Prices = std::map<std::pair<int, ShardSpec>, double>;

  [[nodiscard]] const ir::Node& node(Value value) const { return whole_.nodes()[value.id]; }
  [[nodiscard]] double price(Value value, ShardSpec spec, Prices& known) const;
  [[nodiscard]] double price_to_move(Value value, ShardSpec spec, Prices& known) const;
  [[nodiscard]] double price_to_build(Value value, ShardSpec spec, Prices& known) const;
  Value get(Value value, ShardSpec spec, Prices& known);
  Value move(Value value, ShardSpec spec);
  Value build(Value value, ShardSpec spec, Prices& known);
  Value build_partial(Value value);
  /// Indices into a part's own rows, where the rules have found that they keep to those.
  Value local_indices(Value indices, ShardSpec spec);
  /// Joins it to an all-reduce that makes its operand, if their digits are neighbours.
  Value append_merged(ir::Node part);

  const Graph& whole_;
  const int64_t ways_;
  const ShardRules rules_;
  std::vector<State> states_;
  Graph local_;
  Moves moves_;
  std::vector<size_t> passed_;  // for each node of the whole graph, the local ones by then
};

}  // namespace tilery::compiler
