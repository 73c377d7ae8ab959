// Builds the graph that each chip runs, making each value in whichever shard specs are asked of it.
#pragma once

#include <map>
#include <vector>

#include "partition/shard_spec.hpp"

namespace tilery::compiler {

/// A weight of this many elements is worth a collective for the memory alone that sharding it
/// saves.
inline constexpr int64_t kLargeWeight = int64_t{1} << 18;

/// Nothing is built until it is asked for, so that a weight or a cache, which the host can
/// distribute in any way, takes the shard spec that its first user wants. Values are those of the
/// whole graph, unless they are called local.
class Parts {
 public:
  Parts(const Graph& whole, int64_t chips);

  /// The shard spec in which it came about: whole, unless it has been settled otherwise.
  [[nodiscard]] ShardSpec spec_of(Value value) const { return states_[value.id].spec; }
  [[nodiscard]] bool is_made(Value value) const { return !states_[value.id].made.empty(); }
  /// Whether `get` would need no link, and no copy out of a whole tensor.
  [[nodiscard]] bool is_free(Value value, ShardSpec spec) const;

  /// The local value that holds a chip's part. The shard spec must suit the value.
  Value get(Value value, ShardSpec spec);
  /// Computes it now in a shard spec that the rules allow, or as the given local value.
  void settle(Value value, ShardSpec spec);
  void settle(Value value, ShardSpec spec, Value local);
  /// Its other shard specs are now moved from those that it has, and never computed anew.
  void seal(Value value) { states_[value.id].is_sealed = true; }

  /// The walk over the whole graph has left its next node behind.
  void advance() { passed_.push_back(local_.nodes().size()); }

  /// Its inputs are in no useful order, and `finish` adds its results.
  Graph& local() { return local_; }
  /// Of a local value.
  Value collective(ir::Collective::Kind kind, Value operand);
  /// The local graph, with the whole one's inputs and then the chip's place.
  Graph finish();

 private:
  struct State {
    ShardSpec spec;
    std::map<ShardSpec, Value> made;
    bool is_sealed = false;
  };
  using Answers = std::map<std::pair<int, ShardSpec>, bool>;

  [[nodiscard]] const ir::Node& node(Value value) const { return whole_.nodes()[value.id]; }
  [[nodiscard]] bool is_free(Value value, ShardSpec spec, Answers& known) const;
  /// Whether gathering its operand moves no more bytes than gathering it would.
  [[nodiscard]] bool follows_operand(Value value) const;
  [[nodiscard]] std::optional<ShardSpec> lookup_spec(Value value) const;
  Value build(Value value, ShardSpec spec);
  Value gathered(Value value, ShardSpec spec);
  Value own_part(Value local, int64_t block_size, const Shape& shape);
  Value positions(Value iota, ShardSpec spec);

  const Graph& whole_;
  const int64_t chips_;
  const ShardRules rules_;
  std::vector<State> states_;
  Graph local_;
  std::vector<size_t>
      passed_;  // for each node of the whole graph, the local ones there were by then
  Value place_;
};

}  // namespace tilery::compiler
