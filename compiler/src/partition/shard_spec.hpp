// How a tensor is divided among chips, and how that carries through each primitive.
#pragma once

#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The positions along `axis` are distributed over the chips block-cyclically, in blocks of
/// `block`.
struct ShardSpec {
  int64_t axis = -1;  ///< negative if every chip holds the whole tensor
  int64_t block = 0;

  [[nodiscard]] bool is_whole() const { return axis < 0; }
  /// As `Executable::Tensor::block_size`.
  [[nodiscard]] int64_t block_size(const Shape& shape) const;
  auto operator<=>(const ShardSpec&) const = default;
};

class ShardRules {
 public:
  ShardRules(const Graph& graph, int64_t chips) : graph_(graph), chips_(chips) {}

  /// Whether every chip gets the same number of blocks, and at least one element.
  [[nodiscard]] bool suits(Value value, ShardSpec spec) const;
  [[nodiscard]] TensorType local_type(Value value, ShardSpec spec) const;

  /// The shard specs of its operands from which each chip computes its part of `value` unaided, if
  /// any.
  [[nodiscard]] std::optional<std::vector<ShardSpec>> operand_specs(Value value,
                                                                    ShardSpec spec) const;
  /// A shard spec of `value` for which `operand_specs` asks this of the operand at `position`, if
  /// any.
  [[nodiscard]] std::optional<ShardSpec> result_spec(Value value, size_t position,
                                                     ShardSpec spec) const;
  /// The primitive that each chip runs on those parts. `operand_specs` must allow the shard spec.
  [[nodiscard]] ir::Primitive local_primitive(Value value, ShardSpec spec) const;

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] std::optional<ShardSpec> with_block_size(Value value, int64_t block_size) const;
  [[nodiscard]] std::optional<ShardSpec> source_spec(Value view, ShardSpec spec) const;
  [[nodiscard]] std::optional<std::vector<ShardSpec>> wanted(Value value, ShardSpec spec) const;

  const Graph& graph_;
  int64_t chips_;
};

/// The shard spec of the part of a contraction that has these letters, when `letter` is sharded.
ShardSpec spec_at(const std::string& letters, char letter, int64_t block);

}  // namespace tilery::compiler
