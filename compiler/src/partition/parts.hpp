// Builds the graph that each chip runs, making each value in whichever cuts are asked of it.
#pragma once

#include <map>
#include <vector>

#include "partition/shard_spec.hpp"

namespace tilery::compiler {

/// A weight of this many elements is worth a collective for the memory alone that cutting it saves.
inline constexpr int64_t kLargeWeight = int64_t{1} << 18;

/// Nothing is built until it is asked for, so that a weight or a cache, which the host can deal
/// out in any way, takes the cut that its first user wants. Values are those of the whole graph,
/// unless they are called local.
class Parts {
 public:
  Parts(const Graph& whole, int64_t chips);

  /// The cut in which it came about: whole, unless it has been settled otherwise.
  [[nodiscard]] Cut cut_of(Value value) const { return states_[value.id].cut; }
  [[nodiscard]] bool is_made(Value value) const { return !states_[value.id].made.empty(); }
  /// Whether `get` would need no link, and no copy out of a whole tensor.
  [[nodiscard]] bool is_free(Value value, Cut cut) const;

  /// The local value that holds a chip's part. The cut must suit the value.
  Value get(Value value, Cut cut);
  /// Computes it now in a cut that the rules allow, or as the given local value.
  void settle(Value value, Cut cut);
  void settle(Value value, Cut cut, Value local);
  /// Its other cuts are now moved from those that it has, and never computed anew.
  void seal(Value value) { states_[value.id].is_sealed = true; }

  /// Its inputs are in no useful order, and `finish` adds its results.
  Graph& local() { return local_; }
  /// Of a local value.
  Value collective(ir::Collective::Kind kind, Value operand);
  /// The local graph, with the whole one's inputs and then the chip's place.
  Graph finish();

 private:
  struct State {
    Cut cut;
    std::map<Cut, Value> made;
    bool is_sealed = false;
  };
  using Answers = std::map<std::pair<int, Cut>, bool>;

  [[nodiscard]] const ir::Node& node(Value value) const { return whole_.nodes()[value.id]; }
  [[nodiscard]] bool is_free(Value value, Cut cut, Answers& known) const;
  /// Whether gathering its operand moves no more bytes than gathering it would.
  [[nodiscard]] bool follows_operand(Value value) const;
  [[nodiscard]] std::optional<Cut> lookup_cut(Value value) const;
  Value build(Value value, Cut cut);
  Value gathered(Value value, Cut cut);
  Value own_part(Value local, int64_t run, const Shape& shape);
  Value positions(Value iota, Cut cut);

  const Graph& whole_;
  const int64_t chips_;
  const CutRules rules_;
  std::vector<State> states_;
  Graph local_;
  Value place_;
};

}  // namespace tilery::compiler
