// Work on the positions that a top-k chose, done for every candidate instead. What is the same in
// many rows, such as a lookup of the position, is then done once for them all.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

class Candidates {
 public:
  /// `yes` where `test` holds or is absent, and otherwise `no`. Each has the sort's axes, with one
  /// element along those that it does not depend on.
  struct Cases {
    Value yes;
    std::optional<Value> test{};
    Value no{};
  };

  /// `top` is the first places of a sort along the last axis, in `from`, whose nodes are `placed`
  /// in `to`. `chosen` marks their keys there.
  Candidates(const Graph& from, const std::vector<Value>& placed, Graph& to, Value top,
             Value chosen);

  /// Of a value with an element for each of `top`. Nothing unless maps and lookups make it from
  /// that position and what is the same along its row. Only chosen candidates can fault.
  std::optional<Cases> evaluate(Value value, int depth = 0);
  /// The candidates that are chosen, and fall under that side of the test.
  Value flags(std::optional<Value> test, bool side);
  /// `value`, but with `harmless` where it stands for none of those.
  Value guarded(Value value, std::optional<Value> test, bool side, double harmless);
  /// Whether each element is its candidate's position.
  [[nodiscard]] bool is_position(Value value) const;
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

  const Graph& from_;
  const std::vector<Value>& placed_;
  Graph& to_;
  Value top_;
  Value chosen_;
  Shape shape_;  // of the keys
  Value position_;
  int64_t extra_lookups_ = 0;
  std::map<int, std::optional<Cases>> known_;
  std::map<std::tuple<int, bool, Shape>, Value> needed_;  // by the test, its side and the shape
};

}  // namespace tilery::compiler
