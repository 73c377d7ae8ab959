#include "partition/products.hpp"

#include <algorithm>

#include "graph/queries.hpp"
#include "partition/routing.hpp"
#include "price/collectives.hpp"
#include "price/price.hpp"

namespace tilery::compiler {
namespace {

// A weight that takes this share of a chip's memory is sharded whatever its collective costs.
constexpr double kLargeShare = 1.0 / 512;
constexpr double kVeryUneven = 1.1;
constexpr double kNoLink = Parts::kLinkPrice / 2;

}  // namespace

void ProductSharder::settle(Value product) {
  const bool is_ragged = is<ir::RaggedContract>(node(product));
  const int64_t work = multiply_adds(graph_, node(product));
  if (work > 0) {
    if (is_ragged && pass_.divides_groups && divide_groups(product)) return;
    if (is_ragged && pass_.divides_data() && divide_routes(product)) return;
    if (follow_operand(product)) return;
    if (pass_.divides_data() && !is_ragged) {
      if (divide_data(product)) return;
    } else if (work > elements(product)) {  // an outer product is no more than a map
      const std::optional<size_t> side = roles_.weights_side(product);
      if (side ? divide_weights(product, *side) : divide_activations(product)) return;
    }
  }
  parts_.settle(product, {});
}

bool ProductSharder::follow_operand(Value product) {
  struct Option {
    std::tuple<bool, bool, int64_t> loss;  // the other moves; the result is summed; it is small
    size_t side;
  };
  const std::optional<size_t> weights = roles_.weights_side(product);
  const std::string& result = equation_of(node(product))->result;
  std::optional<Option> best;
  for (const size_t side : {0, 1}) {
    const Factor own = roles_.factor(product, side);
    const Factor other = roles_.factor(product, 1 - side);
    const ShardSpec spec = parts_.spec_of(own.value);
    if (!spec.is_sharded() || roles_.stays_whole(product, own.letters[spec.axis])) continue;
    const char letter = own.letters[spec.axis];
    const ShardSpec needed = spec.at(other.letters, letter);
    const ShardSpec made = spec.at(result, letter);
    const bool is_shallow =
        multiply_adds(graph_, node(product)) / elements(product) < ways_ * kMinShare;
    const bool can_sum = spec.window < 0 && parts_.rules().suits(other.value, needed) &&
                         (!is_shallow || weights == side || pass_.divides_data());
    if (made.is_whole() ? !can_sum : !parts_.rules().operand_specs(product, made)) continue;
    // Every chip would have to hold all of those weights.
    if (needed.is_whole() && weights == 1 - side && !pass_.divides_data() && spec.window < 0) {
      continue;
    }
    const bool moves = parts_.price(other.value, needed) > kNoLink;
    if (moves && needed.is_sharded() && elements(other.value) > elements(own.value)) continue;
    const Option option{{moves, made.is_whole(), -elements(own.value)}, side};
    if (!best || option.loss < best->loss) best = option;
  }
  if (!best) return false;
  const Factor own = roles_.factor(product, best->side);
  const ShardSpec spec = parts_.spec_of(own.value);
  const char letter = own.letters[spec.axis];
  const ShardSpec made = spec.at(result, letter);
  if (weights == best->side && made.is_sharded() && !pass_.divides_data()) {
    begin(product, made, lookahead_.follow(product, made) != Lookahead::Leads::nowhere);
  } else {
    divide(product, letter, spec);
  }
  return true;
}

bool ProductSharder::divide_data(Value product) {
  const std::string& result = equation_of(node(product))->result;
  const std::optional<size_t> weights = roles_.weights_side(product);
  for (const bool may_sum : {false, true}) {
    for (const size_t side : {0, 1}) {
      const Factor own = roles_.factor(product, side);
      const ShardSpec spec = roles_.of(own.value).natural;
      if (!spec.is_sharded() || weights == side) continue;
      const char letter = own.letters[spec.axis];
      const ShardSpec made = spec.at(result, letter);
      const Factor other = roles_.factor(product, 1 - side);
      const bool can_sum =
          may_sum && parts_.rules().suits(other.value, spec.at(other.letters, letter));
      if (roles_.stays_whole(product, letter) ||
          (made.is_whole() ? !can_sum : !parts_.rules().operand_specs(product, made))) {
        continue;
      }
      divide(product, letter, spec);
      return true;
    }
  }
  if (pass_.kind != Pass::Kind::context || weights) return false;
  // With one token for each sequence, what is left to divide is the keys.
  const Factor keys = roles_.factor(product, 1);
  if (!roles_.of(keys.value).is_state) return false;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const ShardSpec spec =
        ShardSpec::of(static_cast<int64_t>(axis), 1, node(product).type.shape[axis], ways_);
    if (roles_.factor(product, 0).has(result[axis]) ||
        !lookahead_.can_have_operands(product, spec, 0)) {
      continue;
    }
    parts_.settle(product, spec);
    return true;
  }
  return false;
}

bool ProductSharder::divide_groups(Value product) {
  ir::Node own = node(product);
  auto& ragged = std::get<ir::RaggedContract>(own.primitive);
  const Value rows = own.operands[0];
  const Value matrices = own.operands[1];
  const int64_t count = own.type.shape[0];
  const int64_t all = node(matrices).type.shape[0];
  const ShardSpec groups = ShardSpec::of(0, 1, all, ways_);
  if (all < ways_ || !parts_.rules().suits(matrices, groups) ||
      !parts_.rules().suits(rows, {0, 1, count})) {
    return false;
  }
  const auto [entry, is_new] = own_groups_.try_emplace({own.operands[2].id, count});
  if (is_new) {
    const Value ends = parts_.get(own.operands[2], {});
    parts_.local().set_source(own.source);
    entry->second = parts_.moves().own_groups(ends, groups, count);
  }
  const ShardSpec window{0, 1, count, entry->second.window};
  own.operands = {parts_.get(rows, window), parts_.get(matrices, groups), entry->second.ends};
  ragged.all_groups = std::max(ragged.all_groups, all);
  ragged.parts *= ways_;
  parts_.settle(product, window, parts_.local().append(std::move(own)));
  return true;
}

bool ProductSharder::divide_routes(Value product) {
  ir::Node own = node(product);
  const Value rows = own.operands[0];
  const int64_t count = own.type.shape[0];
  ShardSpec spec = parts_.spec_of(rows);
  if (parts_.spec_of(own.operands[1]).is_sharded()) return false;
  if (!spec.is_routed || spec.axis != 0 || spec.units != count) {
    const std::optional<Value> sort = sort_behind(graph_, rows);
    if (!sort || count % ways_ != 0) return false;
    const Value keys = node(*sort).operands[0];
    const ShardSpec stretch = ShardSpec::of(0, 1, count, ways_);
    spec = {0, 1, count, sort->id, true};
    if (!parts_.rules().suits(rows, spec) || parts_.price(keys, stretch) > 0) return false;
    if (!parts_.moves().has_route(spec.window)) {
      ir::Node mine = node(*sort);
      mine.operands = {parts_.get(keys, stretch)};
      mine.type = parts_.rules().local_type(*sort, stretch);
      const Value all = parts_.get(*sort, {});
      parts_.local().set_source(own.source);
      parts_.moves().add_route(spec.window, all, parts_.local().append(std::move(mine)));
    }
  }
  const auto [ends, is_new] = routed_ends_.try_emplace({own.operands[2].id, spec.window});
  if (is_new) {
    const Value all = parts_.get(own.operands[2], {});
    parts_.local().set_source(own.source);
    ends->second = parts_.moves().routed_ends(spec.window, all);
  }
  own.operands = {parts_.get(rows, spec), parts_.get(own.operands[1], {}), ends->second};
  own.type = parts_.rules().local_type(product, spec);
  parts_.settle(product, spec, parts_.local().append(std::move(own)));
  return true;
}

std::vector<ShardSpec> ProductSharder::candidates(Value product, const Factor& factor) const {
  const std::string& result = equation_of(node(product))->result;
  const Shape& shape = node(product).type.shape;
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    const char letter = result[axis];
    const bool is_batch =
        roles_.factor(product, 0).has(letter) && roles_.factor(product, 1).has(letter);
    if (factor.has(letter) && (is_batch || shape[axis] >= ways_ * kMinShare)) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return shape[axis]; });
  std::vector<ShardSpec> found;
  for (const int64_t axis : axes) {
    std::ranges::copy(ways_to_divide(axis, shape[axis], ways_), std::back_inserter(found));
  }
  return found;
}

bool ProductSharder::divide_weights(Value product, size_t side) {
  const Factor weights = roles_.factor(product, side);
  const std::vector<ShardSpec> specs = candidates(product, weights);
  // Later products that take the same operand then find it at no price.
  if (!specs.empty() && !parts_.spec_of(roles_.factor(product, 1 - side).value).is_sharded()) {
    const Value other = roles_.factor(product, 1 - side).value;
    if (parts_.price(other, {}) > kNoLink) parts_.get(other, {});
  }
  if (const auto spec = lookahead_.choose(product, specs, pass_.kind != Pass::Kind::queries)) {
    if (imbalance(*spec, ways_) > kVeryUneven &&
        (scarce_units_ == 0 || spec->units < scarce_units_)) {
      scarce_units_ = spec->units;
    }
    begin(product, *spec, true);
    return true;
  }
  for (const ShardSpec spec : specs) {
    if (!lookahead_.can_have_operands(product, spec, kNoLink)) continue;
    if (!pays(product, spec, ir::Collective::all_gather)) return false;
    begin(product, spec, false);
    return true;
  }
  return divide_depth(product, side);
}

bool ProductSharder::divide_depth(Value product, size_t side) {
  const Factor weights = roles_.factor(product, side);
  const Shape& shape = node(weights.value).type.shape;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const char letter = weights.letters[axis];
    if (equation_of(node(product))->result.find(letter) != std::string::npos ||
        roles_.stays_whole(product, letter) || shape[axis] < ways_ * kMinShare) {
      continue;
    }
    const ShardSpec spec = ways_to_divide(axis, shape[axis], ways_).front();
    const Factor other = roles_.factor(product, 1 - side);
    if (!parts_.rules().suits(weights.value, spec) ||
        !parts_.rules().suits(other.value, spec.at(other.letters, letter)) ||
        parts_.price(weights.value, spec) > 0 || !pays(product, spec, ir::Collective::all_reduce)) {
      continue;
    }
    divide(product, letter, spec);
    return true;
  }
  return false;
}

bool ProductSharder::divide_activations(Value product) {
  const Factor lhs = roles_.factor(product, 0);
  const Factor rhs = roles_.factor(product, 1);
  const std::string& result = equation_of(node(product))->result;
  std::vector<ShardSpec> specs = candidates(product, lhs);
  std::ranges::copy_if(candidates(product, rhs), std::back_inserter(specs),
                       [&](ShardSpec spec) { return !lhs.has(result[spec.axis]); });
  // Along a batch, such as attention's heads, neither operand is on every chip.
  std::ranges::stable_sort(specs, {}, [&](ShardSpec spec) {
    const bool is_batch = lhs.has(result[spec.axis]) && rhs.has(result[spec.axis]);
    return imbalance(spec, ways_) * (is_batch ? 1 : 1.5);
  });
  for (const ShardSpec spec : specs) {
    if (!lookahead_.can_have_operands(product, spec, kNoLink)) continue;
    if (!lookahead_.can_have_operands(product, spec, 0) &&
        !pays(product, spec, ir::Collective::all_gather)) {
      return false;
    }
    parts_.settle(product, spec);
    return true;
  }
  return false;
}

bool ProductSharder::pays(Value product, ShardSpec spec, ir::Collective::Kind kind) const {
  const ir::Node& made = node(product);
  const std::optional<size_t> side = roles_.weights_side(product);
  const double bytes = roles_.bytes_behind(made.operands[side.value_or(1)]);
  if (side && bytes > kLargeShare * real(chip_.memory_capacity())) return true;
  const double alone = std::max(arithmetic_cycles(graph_, made, chip_),
                                memory_cycles(bytes * share_read(graph_, made), chip_));
  // Attention gathers not its scores, but a result of the size of its queries.
  const Value sent =
      side || elements(product) < elements(made.operands[0]) ? narrowed(product) : made.operands[0];
  const ir::Collective collective{kind, ways_, pass_.digit.stride, pass_.digit.working_chips};
  return alone * (1 - imbalance(spec, ways_) / real(ways_)) >
         collective_cycles(collective, chip_bytes(node(sent).type), chip_);
}

Value ProductSharder::narrowed(Value value) const {
  if (!roles_.has_one_user(value)) return value;
  const Value user{roles_.use(value).users[0]};
  const bool narrows =
      is_map(node(user), MapOp::cast) && chip_bytes(node(user).type) < chip_bytes(node(value).type);
  return narrows ? user : value;
}

void ProductSharder::begin(Value product, ShardSpec spec, bool leads_on) {
  parts_.settle(product, spec);
  if (leads_on) return;
  const Value sent = narrowed(product);
  if (sent != product) parts_.settle(sent, spec);
  const Value all = parts_.get(sent, {});
  parts_.seal(sent);
  parts_.settle(sent, {}, all);
}

void ProductSharder::divide(Value product, char letter, ShardSpec spec) {
  const ShardSpec made = spec.at(equation_of(node(product))->result, letter);
  if (made.is_sharded()) return parts_.settle(product, made);
  ir::Node partial = node(product);
  for (const size_t side : {0, 1}) {
    const Factor each = roles_.factor(product, side);
    partial.operands[side] = parts_.get(each.value, spec.at(each.letters, letter));
  }
  if (is<ir::RaggedContract>(partial)) partial.operands[2] = parts_.get(partial.operands[2], {});
  if (is<ir::ScaledContract>(partial)) {
    partial.operands[2] = parts_.get(partial.operands[2], spec.along(1));
    partial.operands[3] = parts_.get(partial.operands[3], spec.along(0));
  }
  parts_.local().set_source(partial.source);
  for (const size_t side : {0, 1}) {
    // Weights stay as they are stored, and meet the other operand's zeros.
    if (roles_.weights_side(product) == side) continue;
    partial.operands[side] = parts_.moves().masked(
        partial.operands[side], spec.at(roles_.factor(product, side).letters, letter));
  }
  parts_.settle(product, kPartialSpec, parts_.local().append(std::move(partial)));
}

}  // namespace tilery::compiler
