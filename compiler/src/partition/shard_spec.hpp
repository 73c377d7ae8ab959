// How a tensor is divided among chips, and how that carries through each primitive.
#pragma once

#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// One digit of a chip's number: the chips that differ only in it are the *parts* of a group.
struct Digit {
  int64_t ways = 1;
  int64_t stride = 1;
  int64_t working_chips = 1;
};

/// A tensor is whole on every part, sharded along an axis, or the sum of the parts' tensors.
struct ShardSpec {
  static constexpr int64_t kWhole = -1;
  static constexpr int64_t kPartial = -2;

  int64_t axis = kWhole;
  // As in a `Split`, but counting positions along the axis.
  int64_t block = 0;
  int64_t units = 0;
  /// If not negative, only the run tells which units a part has, and this names that choice. They
  /// are rows in the order of their experts: either those of the part's experts, which come first
  /// in room for them all, or, if it is routed, those of its tokens.
  int window = -1;
  bool is_routed = false;  ///< `window` is then the sort that ordered the rows

  /// With as few units as give each of `ways` parts the same positions.
  static ShardSpec of(int64_t axis, int64_t block, int64_t units, int64_t ways);

  [[nodiscard]] bool is_whole() const { return axis == kWhole; }
  [[nodiscard]] bool is_partial() const { return axis == kPartial; }
  [[nodiscard]] bool is_sharded() const { return axis >= 0; }
  /// Whether each position is on exactly one part.
  [[nodiscard]] bool is_even(int64_t ways) const { return window < 0 && units % ways == 0; }
  /// The units of each round that a part has room for.
  [[nodiscard]] int64_t held(int64_t ways) const;
  /// The same division of another axis.
  [[nodiscard]] ShardSpec along(int64_t other) const {
    return {other, block, units, window, is_routed};
  }
  [[nodiscard]] ShardSpec along(int64_t other, int64_t its_block) const {
    return {other, its_block, units, window, is_routed};
  }
  /// Of the part of a contraction that has these letters, when `letter` is so divided.
  [[nodiscard]] ShardSpec at(const std::string& letters, char letter) const;
  /// In row-major elements.
  [[nodiscard]] int64_t block_size(const Shape& shape) const;
  auto operator<=>(const ShardSpec&) const = default;
};

inline constexpr ShardSpec kPartialSpec{ShardSpec::kPartial};

/// No shard spec here is a partial sum.
class ShardRules {
 public:
  ShardRules(const Graph& graph, int64_t ways) : graph_(graph), ways_(ways) {}

  /// Whether the axis is whole rounds.
  [[nodiscard]] bool suits(Value value, ShardSpec spec) const;
  [[nodiscard]] TensorType local_type(Value value, ShardSpec spec) const;
  /// The shard spec of `value` with the units of `like`, and blocks of so many elements.
  [[nodiscard]] std::optional<ShardSpec> with_block_size(Value value, ShardSpec like,
                                                         int64_t block_size) const;

  /// The shard specs of its operands from which each part computes its own of `value`, if any.
  [[nodiscard]] std::optional<std::vector<ShardSpec>> operand_specs(Value value,
                                                                    ShardSpec spec) const;
  /// A shard spec of `value` for which `operand_specs` asks this of the operand at `position`, if
  /// any.
  [[nodiscard]] std::optional<ShardSpec> result_spec(Value value, size_t position,
                                                     ShardSpec spec) const;
  /// The primitive that each part runs on those operands. `operand_specs` must allow the spec.
  [[nodiscard]] ir::Primitive local_primitive(Value value, ShardSpec spec) const;

  /// What an integer grows by from one block to the next, if it is that times its block's number
  /// plus something bounded. A part that counts only its own blocks then has indices into its own.
  [[nodiscard]] int64_t block_step(Value indices, ShardSpec spec) const;

 private:
  struct Spread;

  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] std::optional<ShardSpec> source_spec(Value view, ShardSpec spec) const;
  [[nodiscard]] std::optional<std::vector<ShardSpec>> wanted(Value value, ShardSpec spec) const;
  [[nodiscard]] std::optional<std::vector<ShardSpec>> of_gather(Value value, ShardSpec spec) const;
  [[nodiscard]] std::optional<std::vector<ShardSpec>> of_scatter(Value value, ShardSpec spec) const;
  /// The shard spec of a table's rows, if each block of indices is sure to keep to its own block.
  [[nodiscard]] std::optional<ShardSpec> rows_spec(Value table, Value indices,
                                                   ShardSpec spec) const;
  [[nodiscard]] std::optional<Spread> spread(Value value, ShardSpec spec, int depth) const;
  [[nodiscard]] std::optional<Spread> spread_of_map(Value value, ShardSpec spec, int depth) const;

  const Graph& graph_;
  int64_t ways_;
};

}  // namespace tilery::compiler
