// Proves that indices keep to their own block of a table, as those of a lookup in each row of a
// flattened tensor do, or of a write to each sequence's cache.
#include <algorithm>
#include <cmath>

#include "graph/queries.hpp"
#include "graph/row_indices.hpp"
#include "kernel/access.hpp"
#include "partition/index_idioms.hpp"
#include "partition/shard_spec.hpp"

namespace tilery::compiler {
namespace {

constexpr int kMaxSpreadDepth = 24;

/// Whether the node is `r + n` where the remainder `r` by a positive `n` is negative, and else `r`.
bool is_floored_remainder(const Graph& graph, const ir::Node& node) {
  const Value rest = node.operands[2];
  const ir::Node& raised = graph.nodes()[node.operands[1].id];
  return negative_remainder(graph, node.operands[0]) == rest && is_map(raised, MapOp::add) &&
         raised.operands[0] == rest &&
         constant_of(graph, raised.operands[1]) ==
             constant_of(graph, graph.nodes()[rest.id].operands[1]);
}

bool stays_inside(const Graph& graph, const ir::Node& view) {
  const Shape& source = graph.type(view.operands[0]).shape;
  const std::vector<AffineIndex>& index = std::get<ir::View>(view.primitive).index;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    const auto [least, greatest] = reach(index[axis], view.type.shape);
    if (least < 0 || greatest >= source[axis]) return false;
  }
  return true;
}

}  // namespace

/// Each element is `step` times its block's number, plus a number from `least` to `most`.
struct ShardRules::Spread {
  double step = 0;
  double least = 0;
  double most = 0;
  bool may_fault = false;  ///< or else it is negative, which is an error wherever it is used
};

std::optional<ShardRules::Spread> ShardRules::spread_of_map(Value value, ShardSpec spec,
                                                            int depth) const {
  const ir::Node& made = node(value);
  const auto of = [&](size_t operand) { return spread(made.operands[operand], spec, depth - 1); };
  if (is_map(made, MapOp::cast)) return of(0);
  if (is_map(made, MapOp::select)) {
    if (const std::optional<int64_t> limit = checked_limit(graph_, made)) {
      return Spread{0, 0, std::max(static_cast<double>(*limit - 1), 0.0)};
    }
    if (is_floored_remainder(graph_, made)) {
      return Spread{0, 0, constant_of(graph_, node(made.operands[2]).operands[1]).value_or(0) - 1};
    }
    if (constant_of(graph_, made.operands[2]).value_or(0) < 0) {
      std::optional<Spread> checked = of(1);
      if (checked) checked->may_fault = true;
      return checked;
    }
    const std::optional<Spread> given = unless_negative(graph_, made) ? of(2) : std::nullopt;
    return given && given->least >= 0 && !given->may_fault ? given : std::nullopt;
  }
  if (!is_map(made, MapOp::add, MapOp::mul)) return std::nullopt;
  const std::optional<Spread> a = of(0);
  const std::optional<Spread> b = !a || made.operands[0] == made.operands[1] ? a : of(1);
  if (!a || !b || a->may_fault || b->may_fault) return std::nullopt;
  if (is_map(made, MapOp::add)) {
    return Spread{a->step + b->step, a->least + b->least, a->most + b->most};
  }
  if (b->step != 0 || b->least != b->most || b->least < 0) return std::nullopt;
  return Spread{a->step * b->least, a->least * b->least, a->most * b->least};
}

std::optional<ShardRules::Spread> ShardRules::spread(Value value, ShardSpec spec, int depth) const {
  const ir::Node& made = node(value);
  const DType dtype = made.type.dtype;
  if (depth == 0 || (dtype != DType::int32 && dtype != DType::int64) || made.type.elements() == 0) {
    return std::nullopt;
  }
  std::optional<Spread> found;
  if (const std::optional<double> constant = constant_of(graph_, value)) {
    found = {0, *constant, *constant};
  } else if (const auto* iota = std::get_if<ir::Iota>(&made.primitive)) {
    const auto block = static_cast<double>(spec.block);
    found = iota->axis == spec.axis
                ? Spread{block, 0, block - 1}
                : Spread{0, 0, static_cast<double>(made.type.shape[iota->axis] - 1)};
  } else if (is<ir::Map>(made)) {
    found = spread_of_map(value, spec, depth);
  } else if (only_moves(made) && (is<ir::Reshape>(made) || stays_inside(graph_, made))) {
    const std::optional<std::vector<ShardSpec>> specs = operand_specs(value, spec);
    if (!specs) return std::nullopt;
    const ShardSpec source = specs->front();
    // Blocks keep their numbers only if none is left out.
    const bool keeps_numbers =
        source.is_whole() || graph_.type(made.operands[0]).shape[source.axis] / source.block ==
                                 made.type.shape[spec.axis] / spec.block;
    found = spread(made.operands[0], source, depth - 1);
    if (found && found->step != 0 && !keeps_numbers) return std::nullopt;
  }
  if (!found) return std::nullopt;
  // Nothing may have wrapped on the way.
  const int64_t blocks = spec.is_sharded() ? made.type.shape[spec.axis] / spec.block : 0;
  const double reached = found->step * static_cast<double>(blocks) + found->most;
  return std::max(reached, -found->least) <= kLargestIndex ? found : std::nullopt;
}

int64_t ShardRules::block_step(Value indices, ShardSpec spec) const {
  const std::optional<Spread> found = spread(indices, spec, kMaxSpreadDepth);
  return found ? static_cast<int64_t>(found->step) : 0;
}

std::optional<ShardSpec> ShardRules::rows_spec(Value table, Value indices, ShardSpec spec) const {
  const std::optional<Spread> found =
      spec.window < 0 ? spread(indices, spec, kMaxSpreadDepth) : std::nullopt;
  if (!found || found->least < 0 || found->most >= found->step) return std::nullopt;
  const ShardSpec rows = spec.along(0, static_cast<int64_t>(found->step));
  const int64_t blocks = graph_.type(indices).shape[spec.axis] / spec.block;
  if (graph_.type(table).shape[0] != blocks * rows.block || !suits(table, rows)) return {};
  return rows;
}

}  // namespace tilery::compiler
