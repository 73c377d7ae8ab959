// What a graph's values are to a sharding: weights, state, or data with a batch.
#pragma once

#include <optional>
#include <vector>

#include "kernel/uses.hpp"
#include "partition/rates.hpp"
#include "partition/shard_spec.hpp"

namespace tilery::compiler {

/// What is known of an input before its graph is sharded.
struct InputRole {
  bool is_weights = false;
  bool is_state = false;
  ShardSpec natural{};               ///< that of data, where parts divide its batch or its tokens
  std::optional<ShardSpec> given{};  ///< in which it lies already
};

/// One of a product's two operands.
struct Factor {
  Value value;
  const std::string& letters;

  [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }
};

class Roles {
 public:
  Roles(const Graph& graph, const std::vector<InputRole>& inputs, const ShardRules& rules);

  [[nodiscard]] const Use& use(Value value) const { return uses_[value.id]; }
  /// Whether one node alone takes it, and no result.
  [[nodiscard]] bool has_one_user(Value value) const;
  /// What a loop's body is to know of it.
  [[nodiscard]] const InputRole& of(Value value) const { return roles_[value.id]; }
  [[nodiscard]] double bytes_behind(Value value) const { return footprints_.all[value.id]; }
  [[nodiscard]] double input_bytes_behind(Value value) const {
    return footprints_.of_inputs[value.id];
  }

  [[nodiscard]] Factor factor(Value product, size_t side) const;
  /// The side of a product that has weights, if one has. Those that change arrive as plain inputs,
  /// and are known by their place.
  [[nodiscard]] std::optional<size_t> weights_side(Value product) const;
  /// Which rows meet which group is known only at run time, so neither is sharded as a letter is.
  /// Nor is a block that shares a scale.
  [[nodiscard]] bool stays_whole(Value product, char letter) const;

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] InputRole derived(Value value, const ShardRules& rules) const;

  const Graph& graph_;
  const std::vector<Use> uses_;
  const Footprints footprints_;
  std::vector<InputRole> roles_;
  std::vector<bool> is_result_;
};

}  // namespace tilery::compiler
