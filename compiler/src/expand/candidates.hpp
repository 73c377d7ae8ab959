// Work on the positions that a top-k chose, done for every candidate instead. What is the same in
// many rows, such as a lookup of the position, is then done once for them all.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// What a graph makes of a top-k's positions, row by row.
struct TopChain {
  Value top;  ///< the first places of a sort along the last axis
  /// So many neighbouring places come from each of those, as when groups of keys are chosen.
  int64_t group = 1;
  /// Views that repeat each place so, and the paddings and concatenations that add other places to
  /// each row. Each has the operand that holds the top-k's.
  std::map<int, Value> passed{};
};

class Candidates {
 public:
  /// `yes` where `test` holds or is absent, and otherwise `no`. Each has the sort's axes and one
  /// for the group before the last, with one element along those that it does not depend on.
  struct Cases {
    Value yes;
    std::optional<Value> test{};
    Value no{};
  };

  /// With the sort's axes. Rows that have the same positions share them.
  struct Marks {
    Value positions;
    Value flags;    ///< for each position in each row
    bool are_keys;  ///< each position is its own place along the row
  };

  /// The chain is in `from`, whose nodes are `placed` in `to`. `chosen` marks the top-k's keys
  /// there.
  Candidates(const Graph& from, const std::vector<Value>& placed, Graph& to, const TopChain& chain,
             Value chosen);
  /// Instead, the places that `join` adds to each row, which hold `values` and are all chosen.
  Candidates(const Graph& from, const std::vector<Value>& placed, Graph& to, const TopChain& chain,
             Value join, Value values);

  /// Of a value with an element for each place. Nothing unless maps and lookups make it from
  /// that position and what is the same along its row. Only chosen candidates can fault.
  std::optional<Cases> evaluate(Value value, int depth = 0);
  /// Of the chosen candidates that fall under that side of the test, and have these positions.
  Marks marks(Value positions, std::optional<Value> test, bool side);
  /// How many elements have been looked up, less how many the original graph would.
  [[nodiscard]] int64_t extra_lookups() const { return extra_lookups_; }

 private:
  std::optional<Cases> leaf(const ir::Node& node);
  std::optional<Cases> mapped(const ir::Node& node, int depth);
  std::optional<Cases> gathered(const ir::Node& node, int depth);
  Value map_side(const ir::Node& node, const std::vector<Value>& operands,
                 std::optional<Value> test, bool side);
  [[nodiscard]] Shape common_shape(const std::vector<Value>& values) const;
  Value merged(const Cases& cases);
  /// The candidates that are chosen, and fall under that side of the test.
  Value flags(std::optional<Value> test, bool side);
  /// `value`, but with `harmless` where it stands for none of those.
  Value guarded(Value value, std::optional<Value> test, bool side, double harmless);
  /// Whether a value of this shape differs from key to key in every row.
  [[nodiscard]] bool is_for_each_key(Shape shape) const;

  const Graph& from_;
  const std::vector<Value>& placed_;
  Graph& to_;
  const TopChain& chain_;
  Value source_;  // in `from`: the top-k, or the join
  Value chosen_;
  Shape shape_;     // of the candidates
  Value position_;  // what stands for the source
  int64_t extra_lookups_ = 0;
  std::map<int, std::optional<Cases>> known_;
  std::map<std::tuple<int, bool, Shape>, Value> needed_;  // by the test, its side and the shape
};

}  // namespace tilery::compiler
