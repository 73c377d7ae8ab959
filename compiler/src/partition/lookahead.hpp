// Chooses how a product's result is sharded, by where that would lead.
#pragma once

#include <optional>
#include <vector>

#include "partition/parts.hpp"
#include "partition/roles.hpp"

namespace tilery::compiler {

/// Fewer rows or columns than this on each chip are not worth the collective that joins them.
inline constexpr int64_t kMinShare = 8;

/// How much longer the fullest part takes than an equal share would.
double imbalance(ShardSpec spec, int64_t ways);

/// The ways to divide one axis, the most balanced first. It may be several stretches that are each
/// divided, as fused projections are, or the queries of several key heads.
std::vector<ShardSpec> ways_to_divide(int64_t axis, int64_t length, int64_t ways);

class Lookahead {
 public:
  enum class Leads : uint8_t {
    nowhere,    ///< some node needs it whole
    past_keys,  ///< to attention, with all the keys on every part
    all_along,  ///< to products that take it as it is, or to the graph's results
  };

  Lookahead(const Graph& graph, const Roles& roles, const Parts& parts)
      : graph_(graph), roles_(roles), parts_(parts) {}

  [[nodiscard]] Leads follow(Value start, ShardSpec first) const;

  /// The first of `candidates` that each part can compute from what it has, and that leads far
  /// enough. With `divides_keys`, one that leads past keys is taken only if no other will do.
  [[nodiscard]] std::optional<ShardSpec> choose(Value product,
                                                const std::vector<ShardSpec>& candidates,
                                                bool divides_keys) const;
  /// Whether those of its operands that would be sharded can be so for less than `price`.
  [[nodiscard]] bool can_have_operands(Value product, ShardSpec spec, double price) const;

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }

  const Graph& graph_;
  const Roles& roles_;
  const Parts& parts_;
};

}  // namespace tilery::compiler
