#include "partition/shard_spec.hpp"

#include <algorithm>

#include "graph/queries.hpp"
#include "kernel/access.hpp"
#include "partition/routing.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Moving a tensor between chips takes a few more axes.
constexpr int64_t kMaxShardedRank = Graph::kMaxRank - 4;
// The chips count positions, and units times parts, in int32.
constexpr int64_t kMaxUnits = 1 << 23;

/// A view's index, split into whole rounds of blocks and a position within one.
struct Rounds {
  Rounds(const AffineIndex& index, int64_t round) : within(index) {
    within.offset = (index.offset % round + round) % round;
    whole.offset = index.offset - within.offset;
    for (int64_t& step : within.steps) {
      whole.steps.push_back(step % round == 0 ? step : 0);
      step -= whole.steps.back();
    }
  }

  AffineIndex whole;
  AffineIndex within;
};

bool is_input_moved(const Graph& graph, Value value) {
  while (only_moves(graph.nodes()[value.id])) value = graph.nodes()[value.id].operands[0];
  return is<ir::Input>(graph.nodes()[value.id]);
}

}  // namespace

ShardSpec ShardSpec::of(int64_t axis, int64_t block, int64_t units, int64_t ways) {
  return units % ways == 0 ? ShardSpec{axis, block * (units / ways), ways}
                           : ShardSpec{axis, block, units};
}

int64_t ShardSpec::held(int64_t ways) const {
  return window >= 0 && !is_routed ? units : arch::ceil_div(units, ways);
}

ShardSpec ShardSpec::at(const std::string& letters, char letter) const {
  const size_t found = letters.find(letter);
  return found == std::string::npos ? ShardSpec{} : along(static_cast<int64_t>(found));
}

int64_t ShardSpec::block_size(const Shape& shape) const {
  int64_t elements = block;
  for (size_t inner = axis + 1; inner < shape.size(); ++inner) elements *= shape[inner];
  return elements;
}

bool ShardRules::suits(Value value, ShardSpec spec) const {
  if (spec.is_whole()) return true;
  const TensorType& type = graph_.type(value);
  return spec.is_sharded() && spec.axis < type.rank() && type.rank() <= kMaxShardedRank &&
         type.elements() > 0 && spec.units > 1 && spec.units <= kMaxUnits && spec.block > 0 &&
         type.shape[spec.axis] <= INT32_MAX && spec.block <= type.shape[spec.axis] &&
         type.shape[spec.axis] % (spec.block * spec.units) == 0;
}

TensorType ShardRules::local_type(Value value, ShardSpec spec) const {
  TensorType type = graph_.type(value);
  if (spec.is_sharded()) {
    type.shape[spec.axis] = type.shape[spec.axis] / spec.units * spec.held(ways_);
  }
  return type;
}

std::optional<ShardSpec> ShardRules::with_block_size(Value value, ShardSpec like,
                                                     int64_t block_size) const {
  const Shape& shape = graph_.type(value).shape;
  if (graph_.type(value).elements() == 0) return std::nullopt;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; block_size /= shape[axis--]) {
    if (suits(value, like.along(axis, block_size))) return like.along(axis, block_size);
    if (block_size % shape[axis] != 0) break;
  }
  return std::nullopt;
}

// The sharded axis must move one axis of the source, and no element may come from another block.
std::optional<ShardSpec> ShardRules::source_spec(Value view, ShardSpec spec) const {
  const std::vector<AffineIndex>& index = std::get<ir::View>(node(view).primitive).index;
  const auto moves = [&](const AffineIndex& each) { return each.steps[spec.axis] != 0; };
  const auto moved = std::ranges::find_if(index, moves);
  if (moved == index.end()) return ShardSpec{};
  const ShardSpec source = spec.along(moved - index.begin(), moved->steps[spec.axis] * spec.block);
  if (std::ranges::count_if(index, moves) > 1 || !suits(node(view).operands[0], source)) return {};

  Shape one_block = graph_.type(view).shape;
  one_block[spec.axis] = spec.block;
  const auto [least, greatest] = reach(Rounds(*moved, source.block * spec.units).within, one_block);
  if (least < 0 || greatest >= source.block) return std::nullopt;
  return source;
}

std::optional<std::vector<ShardSpec>> ShardRules::of_gather(Value value, ShardSpec spec) const {
  const std::vector<Value>& operands = node(value).operands;
  const int64_t rank = graph_.type(operands[1]).rank();
  if (spec.axis >= rank) return std::vector{spec.along(spec.axis + 1 - rank), ShardSpec{}};
  if (spec.is_routed && rank == 1) {
    const std::optional<SortedIndices> sorted = as_sorted_indices(graph_, operands[1]);
    const int64_t tokens = graph_.type(operands[0]).shape[0];
    if (sorted && sorted->sort.id == spec.window && tokens * sorted->choices == spec.units &&
        tokens % ways_ == 0) {
      return std::vector{ShardSpec::of(0, 1, tokens, ways_), spec};
    }
  }
  return std::vector{rows_spec(operands[0], operands[1], spec).value_or(ShardSpec{}), spec};
}

std::optional<std::vector<ShardSpec>> ShardRules::of_scatter(Value value, ShardSpec spec) const {
  const std::vector<Value>& operands = node(value).operands;
  const Shape& indices = graph_.type(operands[1]).shape;
  if (spec.axis > 0) {
    return std::vector{spec, ShardSpec{}, spec.along(spec.axis + std::ssize(indices) - 1)};
  }
  if (spec.window >= 0) return std::nullopt;
  const int64_t blocks = node(value).type.shape[0] / spec.block;
  for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
    const ShardSpec own = spec.along(axis, indices[axis] / blocks);
    if (suits(operands[1], own) && rows_spec(operands[0], operands[1], own) == spec) {
      return std::vector{spec, own, own};
    }
  }
  // Each part then looks through all the updates for its own, which pays only if it keeps state.
  if (!is_input_moved(graph_, operands[0]) || graph_.type(operands[1]).elements() == 0) {
    return std::nullopt;
  }
  return std::vector{spec, ShardSpec{}, ShardSpec{}};
}

std::optional<std::vector<ShardSpec>> ShardRules::wanted(Value value, ShardSpec spec) const {
  const ir::Node& made = node(value);
  const auto one = [](std::optional<ShardSpec> source) {
    return source ? std::optional(std::vector{*source}) : std::nullopt;
  };
  const ShardSpec whole;

  if (is<ir::View>(made)) return one(source_spec(value, spec));
  if (is<ir::Reshape>(made)) {
    return one(with_block_size(made.operands[0], spec, spec.block_size(made.type.shape)));
  }
  if (const auto* reduce = std::get_if<ir::Reduce>(&made.primitive)) {
    for (const int64_t axis : reduce->axes) spec.axis += axis <= spec.axis ? 1 : 0;
    return one(spec);
  }
  if (const auto* equation = std::get_if<ir::Contract>(&made.primitive)) {
    const char letter = equation->result[spec.axis];
    return std::vector{spec.at(equation->lhs, letter), spec.at(equation->rhs, letter)};
  }
  if (is<ir::RaggedContract>(made)) {
    if (spec.axis == 0) return std::nullopt;
    return std::vector{whole, spec.along(2), whole};
  }
  if (is<ir::ScaledContract>(made)) {
    return spec.axis == 0 ? std::vector{spec, whole, spec, whole}
                          : std::vector{whole, spec.along(2), whole, spec};
  }
  if (is<ir::Gather>(made)) return of_gather(value, spec);
  if (is<ir::Scatter>(made)) return of_scatter(value, spec);
  if (const auto* collective = std::get_if<ir::Collective>(&made.primitive)) {
    using enum ir::Collective::Kind;
    if (collective->kind == send) return std::vector{spec, whole, spec};
    const bool has_members = collective->kind == all_gather || collective->kind == all_to_all;
    if (spec.window >= 0 || (has_members && spec.axis == 0)) return std::nullopt;
    spec.axis += collective->kind == all_gather ? -1 : collective->kind == reduce_scatter ? 1 : 0;
    return std::vector{spec, whole};
  }
  const auto* scan = std::get_if<ir::Scan>(&made.primitive);
  const auto* sort = std::get_if<ir::Sort>(&made.primitive);
  if (is<CustomKernel, ir::Result>(made) || (scan != nullptr && scan->axis == spec.axis) ||
      (sort != nullptr && sort->axis == spec.axis) || (spec.window >= 0 && is<ir::Input>(made))) {
    return std::nullopt;
  }
  return std::vector(made.operands.size(), spec);
}

std::optional<std::vector<ShardSpec>> ShardRules::operand_specs(Value value, ShardSpec spec) const {
  const std::vector<Value>& operands = node(value).operands;
  if (spec.is_whole()) return std::vector<ShardSpec>(operands.size());
  if (!suits(value, spec)) return std::nullopt;
  std::optional<std::vector<ShardSpec>> specs = wanted(value, spec);
  for (size_t i = 0; specs && i < operands.size(); ++i) {
    if (!suits(operands[i], (*specs)[i])) return std::nullopt;
  }
  return specs;
}

std::optional<ShardSpec> ShardRules::result_spec(Value value, size_t position,
                                                 ShardSpec spec) const {
  const ir::Node& made = node(value);
  const Shape& from = graph_.type(made.operands[position]).shape;
  if (made.type.elements() == 0) return std::nullopt;
  if (is<ir::Reshape>(made)) return with_block_size(value, spec, spec.block_size(from));
  const auto gives = [&](ShardSpec result) {
    const std::optional<std::vector<ShardSpec>> specs = operand_specs(value, result);
    return specs && (*specs)[position] == spec;
  };
  if (is<ir::Map>(made)) return gives(spec) ? std::optional(spec) : std::nullopt;
  const auto* view = std::get_if<ir::View>(&made.primitive);
  for (int64_t axis = 0; axis < made.type.rank(); ++axis) {
    const int64_t step = view != nullptr ? view->index[spec.axis].steps[axis] : 1;
    if (step <= 0) continue;
    ShardSpec result = spec.along(axis, spec.block / step);
    // A table and its indices have as many blocks, of different sizes.
    if (is<ir::Gather, ir::Scatter>(made)) {
      result.block = made.type.shape[axis] / (from[spec.axis] / spec.block);
    }
    if (gives(result)) return result;
  }
  return std::nullopt;
}

ir::Primitive ShardRules::local_primitive(Value value, ShardSpec spec) const {
  ir::Primitive primitive = node(value).primitive;
  auto* view = std::get_if<ir::View>(&primitive);
  const ShardSpec source =
      view != nullptr && spec.is_sharded() ? present(source_spec(value, spec)) : ShardSpec{};
  if (source.is_whole()) return primitive;
  AffineIndex& index = view->index[source.axis];
  const Rounds rounds(index, source.block * spec.units);
  const auto local = [&](int64_t whole) { return whole / spec.units * spec.held(ways_); };
  index.offset = local(rounds.whole.offset) + rounds.within.offset;
  for (size_t axis = 0; axis < index.steps.size(); ++axis) {
    index.steps[axis] = local(rounds.whole.steps[axis]) + rounds.within.steps[axis];
  }
  return primitive;
}

}  // namespace tilery::compiler
