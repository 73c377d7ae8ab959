#include "random_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "dice.hpp"
#include "harness.hpp"

namespace tilery::test {
namespace {

constexpr int64_t kMaxElements = 12000;

int64_t elements(const Shape& shape) { return TensorType{DType::fp32, shape}.elements(); }

/// Every value is fp32, whole, and at most 60 in magnitude.
class Generator {
 public:
  Generator(uint32_t seed, int64_t chips) : seed_(seed), dice_(seed), chips_(chips) {}

  Graph finish() {
    pool_.push_back(fresh(any_shape()));
    if (chips_ > 1 && !shape(pool_[0]).empty()) pool_.push_back(contracted(pool_[0]));
    for (int64_t steps = dice_.between(1, 12); steps > 0; --steps) {
      const Value next = step(dice_.one_in(4) ? earlier() : pool_.back());
      const TensorType& type = graph_.type(next);
      if (type.elements() <= kMaxElements && type.rank() <= 6) pool_.push_back(next);
    }
    // Drawn from other dice, so that the rest of a seed's graph is the same with or without these.
    if (Dice own(~seed_ * 37); own.one_in(6)) pool_.push_back(recurred(pool_.back(), own));
    if (Dice own(~seed_ * 31); own.one_in(4)) pool_.push_back(looped(pool_.back(), own, 0));
    graph_.output("last", pool_.back());
    if (dice_.one_in(3)) graph_.output("other", earlier());
    for (const Value input : std::vector(graph_.inputs())) {
      const Value value = dice_.one_in(2) ? earlier() : pool_.back();
      if (graph_.type(value) == graph_.type(input) && dice_.one_in(2)) graph_.update(input, value);
    }
    if (dice_.one_in(4)) graph_.output("tangled", tangled(fresh({dice_.between(1, 40)})));
    return graph_;
  }

  Graph finish_layers() {
    Dice own(~seed_);
    Value value = fresh({chips_ * own.between(1, 9), chips_ * own.between(2, 24)});
    const Value shared = tamed(fresh(shape(value)));
    // A second value goes through the layers, with or without their help.
    const int64_t side_kind = Dice(seed_ * 7).between(0, 19);
    Value side = side_kind % 2 == 0 ? shared : value;
    for (int64_t run = own.among({0, 0, 0, 1}); run >= 0; --run) {
      const int64_t kinds = own.among({1, 1, 1, 2});
      const auto first_seed = static_cast<uint32_t>(own.between(0, 1 << 30));
      for (int64_t number = 0, count = kinds * own.between(8, 13); number < count; ++number) {
        graph_.set_source(fmt::format("{}.{}", run, number));
        dice_ = Dice(first_seed + number % kinds);
        value = layer(value, shared);
        if (Dice loops(first_seed); loops.one_in(3)) value = looped(value, loops, 1);
        if (side_kind > 3) continue;
        const Value term = side_kind < 2 ? graph_.constant(1, graph_.type(side)) : value;
        side = tamed(graph_.map(MapOp::add, {side, term}));
      }
    }
    graph_.set_source("");
    if (side_kind <= 3) graph_.output("side", side);
    graph_.output("last", own.one_in(2) ? value : total(value, {}));
    return graph_;
  }

 private:
  Value layer(Value value, Value shared) {
    const Shape wanted = shape(value);
    const Value matrix = fresh({wanted[1], wanted[1]});
    Value next = tamed(graph_.contract("mk,kn->mn", value, matrix));
    if (dice_.one_in(3)) next = tamed(graph_.map(MapOp::add, {next, shared}));
    if (Dice loops(0); !dice_.one_in(4)) next = evolved(next, loops, 2);
    if (dice_.one_in(2)) next = tamed(graph_.map(MapOp::sub, {next, value}));
    const std::string name = std::to_string(graph_.nodes().size());
    if (dice_.one_in(5)) graph_.output(name, next);
    if (!dice_.one_in(3)) return next;
    const Value state = graph_.input("state" + name, graph_.type(next));
    const Value changed = tamed(graph_.map(MapOp::add, {next, state}));
    graph_.update(state, changed);
    return dice_.one_in(4) ? tamed(graph_.map(MapOp::sub, {changed, state})) : changed;
  }

  Shape shape(Value value) { return graph_.type(value).shape; }
  Value earlier() { return pool_[dice_.between(0, std::ssize(pool_) - 1)]; }
  int64_t any_extent() {
    if (dice_.one_in(150)) return 0;
    if (chips_ > 1 && !dice_.one_in(3)) return chips_ * dice_.among({1, 8, 8, 12, 16, 24});
    return dice_.between(1, dice_.among({2, 5, 5, 12, 40, 130}));
  }
  Shape any_shape() {
    Shape shape(dice_.between(0, 4));
    do {
      for (int64_t& extent : shape) extent = any_extent();
    } while (elements(shape) > kMaxElements);
    return shape;
  }

  Value fresh(const Shape& shape) {
    const std::string name = "in" + std::to_string(graph_.inputs().size());
    const TensorType type{dice_.among({DType::fp32, DType::fp32, DType::fp32, DType::bf16,
                                       DType::int64, DType::int8, DType::boolean}),
                          shape};
    const Value value = dice_.one_in(3) ? graph_.weight(name, type) : graph_.input(name, type);
    return type.dtype == DType::fp32 ? value : graph_.cast(value, DType::fp32);
  }

  Value remainder(Value value, int64_t divisor) {
    const TensorType type{DType::int32, shape(value)};
    return graph_.map(MapOp::rem, {graph_.cast(value, DType::int32),
                                   graph_.constant(static_cast<double>(divisor), type)});
  }
  Value tamed(Value value) { return graph_.cast(remainder(value, 61), DType::fp32); }

  /// A value of this shape: an earlier one, positions, a constant or a broadcast input.
  Value partner(const Shape& wanted) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (const Value value = earlier(); shape(value) == wanted && dice_.one_in(2)) return value;
    }
    if (dice_.one_in(8)) return graph_.constant(2, {DType::fp32, wanted});
    if (!wanted.empty() && dice_.one_in(6)) {
      return tamed(graph_.iota(dice_.between(0, std::ssize(wanted) - 1), {DType::int64, wanted}));
    }
    Shape narrow = wanted;
    for (int64_t& extent : narrow) extent = dice_.one_in(4) ? 1 : extent;
    return graph_.broadcast(fresh(narrow), wanted);
  }

  Value step(Value value) {
    if (shape(value).empty()) return graph_.broadcast(elementwise(value), any_shape());
    const int64_t axis = dice_.between(0, std::ssize(shape(value)) - 1);
    switch (dice_.between(0, 16)) {
      case 0: return permuted(value);
      case 1:
      case 2: return reshaped(value);
      case 3:
      case 4: return viewed(value);
      case 5: return reduced(value, false);
      case 6: return reduced(value, true);
      case 7: return contracted(value);
      case 8: return dice_.one_in(3) ? contracted(value) : ragged(value);
      case 9: return contracted(viewed(value));
      case 10: return gathered(value);
      case 11:
        return dice_.one_in(3) ? tamed(graph_.scan(any_reduction(), value, axis))
                               : concatenated(value, axis);
      case 12: return scattered(value);
      case 13: return dice_.one_in(2) ? sorted(value, axis) : scattered(permuted(value));
      default: return elementwise(value);
    }
  }

  ReduceOp any_reduction() { return dice_.among({ReduceOp::sum, ReduceOp::max, ReduceOp::min}); }

  Value elementwise(Value value) {
    const Value other = partner(shape(value));
    if (dice_.one_in(4)) {
      const Value less = graph_.map(MapOp::lt, {value, other});
      return graph_.map(MapOp::select, {less, partner(shape(value)), value});
    }
    if (dice_.one_in(2)) return graph_.map(dice_.among({MapOp::min, MapOp::max}), {value, other});
    return tamed(graph_.map(dice_.among({MapOp::add, MapOp::sub, MapOp::mul}), {value, other}));
  }

  /// An expression with more inputs than one lane program may read. Each of its chains goes on
  /// from an earlier one, over the same leaves again or over a new one.
  Value tangled(Value value) {
    std::vector<Value> leaves = {value};
    for (int64_t count = dice_.between(4, 6); count > 0; --count) {
      leaves.push_back(fresh(shape(value)));
    }
    const auto combined = [&](Value a, Value b) {
      if (dice_.one_in(12)) return tamed(graph_.map(MapOp::sub, {a, b}));
      return graph_.map(dice_.among({MapOp::min, MapOp::max}), {a, b});
    };
    std::vector<Value> chains = {std::accumulate(leaves.begin(), leaves.end(), value, combined)};
    for (int64_t count = dice_.between(2, 5); count > 0; --count) {
      const Value start = chains[dice_.between(0, std::ssize(chains) - 1)];
      chains.push_back(dice_.one_in(2)
                           ? std::accumulate(leaves.begin(), leaves.end(), start, combined)
                           : combined(start, partner(shape(value))));
    }
    return std::accumulate(chains.rbegin() + 1, chains.rend(), chains.back(), combined);
  }

  Value permuted(Value value) {
    std::vector<int64_t> order(shape(value).size());
    std::iota(order.begin(), order.end(), 0);
    dice_.shuffle(order);
    return graph_.permute(value, order);
  }

  Value reshaped(Value value) {
    Shape result;
    for (const int64_t extent : shape(value)) {
      const int64_t factor = std::gcd(extent, dice_.between(1, 12));
      if (result.empty() || (dice_.one_in(2) && result.size() < 3)) result.push_back(1);
      result.back() *= factor;
      if (dice_.one_in(2)) result.push_back(1);
      result.back() *= extent / factor;
    }
    return graph_.reshape(value, result);
  }

  /// Slices, flips, pads, windows, broadcasts and diagonals.
  Value viewed(Value value) {
    Shape result;
    std::vector<AffineIndex> index;
    const auto add_axis = [&](int64_t extent, int64_t step) {
      result.push_back(extent);
      index.back().steps.resize(result.size());
      index.back().steps.back() = step;
    };
    for (const int64_t extent : shape(value)) {
      index.emplace_back();
      if (chips_ > 1 && extent > 1 && dice_.one_in(2)) {  // a half, a third or all of it
        const int64_t parts = std::gcd(extent, dice_.between(1, 3));
        index.back().offset = extent / parts * dice_.between(-1, parts);
        add_axis(extent / parts, 1);
        continue;
      }
      const int64_t stride = dice_.among({1, 1, 1, 1, 2, 3, -1});
      index.back().offset = (stride < 0 ? extent - 1 : 0) + dice_.among({0, 0, 0, -1, -2, 1});
      add_axis(std::max<int64_t>(extent / std::abs(stride) + dice_.among({0, 0, 0, -2, 2}), 1),
               stride);
      if (result.size() < 6 && dice_.one_in(3)) {
        add_axis(dice_.between(2, 3), dice_.among({1, 1, 1, 2, 0, -1}));
      }
      if (dice_.one_in(15)) index.back().steps[0] += 1;
    }
    for (AffineIndex& each : index) each.steps.resize(result.size());
    return graph_.view(value, result, index, dice_.among({0, 0, 5}));
  }

  Value reduced(Value value, bool broadcast_back) {
    const Shape whole = shape(value);
    Shape kept = whole;
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
      if (whole[axis] == 0 || !dice_.one_in(2)) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    for (int64_t rounds = broadcast_back ? dice_.between(1, 2) : 0; rounds > 0; --rounds) {
      const Value total = graph_.reshape(graph_.reduce(any_reduction(), value, axes), kept);
      value = tamed(graph_.map(MapOp::sub, {value, graph_.broadcast(total, whole)}));
    }
    if (broadcast_back && !dice_.one_in(4)) return value;
    return tamed(graph_.reduce(any_reduction(), value, axes));
  }

  /// Weights of 8 bits, times a scale.
  Value quantised(const Shape& wanted) {
    const std::string name = "in" + std::to_string(graph_.inputs().size());
    const Value weights = graph_.cast(graph_.weight(name, {DType::int8, wanted}), DType::fp32);
    Shape narrow = wanted;
    for (int64_t& extent : narrow) extent = dice_.one_in(2) ? 1 : extent;
    return graph_.map(MapOp::mul, {weights, graph_.broadcast(fresh(narrow), wanted)});
  }

  Value contracted(Value lhs) {
    std::string left;
    std::string right;
    std::string result;
    std::array<int64_t, 128> extents{};
    int64_t depth = 1;
    for (const int64_t extent : shape(lhs)) {
      const char letter = static_cast<char>('a' + left.size());
      extents[letter] = extent;
      left += letter;
      const bool sums = dice_.one_in(2) && depth * extent <= 4000;
      if (sums) depth *= extent;
      if (sums || dice_.one_in(5)) right += letter;
      if (!sums) result += letter;
    }
    for (const char letter : std::string("yz").substr(dice_.among({0, 1, 1, 1, 1, 2}))) {
      extents[letter] = any_extent();
      right += letter;
      result += letter;
    }
    dice_.shuffle(right);
    dice_.shuffle(result);
    Shape other;
    for (const char letter : right) other.push_back(extents[letter]);
    int64_t outputs = 1;
    for (const char letter : result) outputs *= extents[letter];
    if (elements(other) > 4 * kMaxElements || outputs > kMaxElements) return lhs;

    const DType type = dice_.among({DType::fp32, DType::fp32, DType::fp32, DType::bf16, DType::fp16,
                                    DType::int8, DType::int32});
    const auto typed = [&](Value value) {
      return graph_.type(value).dtype == type ? value : graph_.cast(value, type);
    };
    const bool scales = is_float(type) && dice_.one_in(4);
    const Value rhs = typed(scales            ? quantised(other)
                            : dice_.one_in(2) ? fresh(other)
                                              : partner(other));
    lhs = typed(lhs);
    return tamed(dice_.one_in(4) ? graph_.contract(right + "," + left + "->" + result, rhs, lhs)
                                 : graph_.contract(left + "," + right + "->" + result, lhs, rhs));
  }

  /// The groups' ends may fall, and lie outside the rows.
  Value ragged(Value value) {
    const int64_t depth = shape(value).back();
    const int64_t rows = depth == 0 ? 3 : elements(shape(value)) / depth;
    const Shape other = {dice_.between(1, 7), depth, any_extent()};
    if (elements(other) > 4 * kMaxElements || rows * other[2] > kMaxElements) return value;
    const DType type = dice_.among({DType::fp32, DType::bf16, DType::int8, DType::int32});
    const Value matrices = is_float(type) && dice_.one_in(4) ? quantised(other)
                           : dice_.one_in(2)                 ? fresh(other)
                                                             : partner(other);
    const TensorType each{DType::int32, {other[0]}};
    const Value scale = graph_.constant(static_cast<double>(dice_.between(1, 1 + rows / 8)), each);
    Value ends = graph_.map(MapOp::mul, {graph_.cast(partner(each.shape), DType::int32), scale});
    if (!dice_.one_in(3)) ends = graph_.scan(ReduceOp::sum, graph_.map(MapOp::abs, {ends}), 0);
    const Value lhs = graph_.cast(graph_.reshape(value, {rows, depth}), type);
    return tamed(graph_.ragged_contract(lhs, graph_.cast(matrices, type), ends));
  }

  Value gathered(Value value) {
    if (shape(value)[0] == 0) return value;
    Shape positions(dice_.between(0, 2));
    for (int64_t& extent : positions) extent = dice_.between(1, 9);
    const Value indices = remainder(graph_.map(MapOp::abs, {partner(positions)}), shape(value)[0]);
    return shape(value).size() > 5 ? value : graph_.gather(value, indices);
  }

  Value scattered(Value target) {
    const Shape whole = shape(target);
    Shape rows(dice_.between(0, 2));
    for (int64_t& extent : rows) extent = any_extent();
    if (whole[0] == 0 || elements(rows) * (elements(whole) / whole[0]) > kMaxElements)
      return target;
    const Value indices = remainder(graph_.map(MapOp::abs, {partner(rows)}), whole[0]);
    rows.insert(rows.end(), whole.begin() + 1, whole.end());
    const Value updates = partner(rows);
    const ScatterOp op = dice_.among({ScatterOp::set, ScatterOp::add});
    if (op == ScatterOp::set && dice_.one_in(2))
      return graph_.scatter(op, target, indices, updates);
    const DType type = dice_.among({DType::fp32, DType::fp32, DType::bf16, DType::fp16,
                                    DType::int64, DType::int32, DType::int8});
    const Value typed = graph_.cast(target, type);
    return tamed(graph_.scatter(op, typed, indices, graph_.cast(updates, type)));
  }

  Value sorted(Value keys, int64_t axis) {
    // The work grows faster than the axis, and these graphs also run on RTL.
    if (elements(shape(keys)) * std::min<int64_t>(shape(keys)[axis], 200) > 100'000) return keys;
    const Value typed = graph_.cast(keys, dice_.among({DType::fp32, DType::bf16, DType::int64}));
    return tamed(graph_.sort(typed, axis, dice_.one_in(2)));
  }

  Value concatenated(Value value, int64_t axis) {
    Shape other = shape(value);
    if (chips_ == 1 || dice_.one_in(2)) other[axis] = dice_.between(0, 5);
    std::vector<Value> parts = {value, partner(other)};
    if (dice_.one_in(3)) parts.push_back(value);
    dice_.shuffle(parts);
    return graph_.concatenate(parts, axis);
  }

  /// A recurrence along axis 0 with factors of -1, 0 or 1: its states, their sums, or the last.
  Value recurred(Value value, Dice& own) {
    const Shape whole = shape(value);
    if (whole.empty() || elements(whole) == 0 || whole[0] > 4000) return value;
    const Value factors = graph_.cast(remainder(value, 2), DType::fp32);
    const Value states = parallel_scan(graph_, factors, value);
    if (own.one_in(2)) {
      std::vector<AffineIndex> last(whole.size(), {0, Shape(whole.size() - 1)});
      last[0].offset = whole[0] - 1;
      for (size_t axis = 1; axis < whole.size(); ++axis) last[axis].steps[axis - 1] = 1;
      graph_.output("last state", graph_.view(states, {whole.begin() + 1, whole.end()}, last));
    }
    if (own.one_in(2)) return tamed(states);
    return tamed(graph_.reduce(ReduceOp::max, states, {own.between(0, std::ssize(whole) - 1)}));
  }

  /// A body's input stands for a new one of the graph, or for its rows.
  Value operand_for(const ir::Node& input, int64_t rows) {
    TensorType type = input.type;
    if (type.elements() * rows <= kMaxElements && dice_.one_in(2)) {
      type.shape.insert(type.shape.begin(), rows);
    }
    const std::string name = "in" + std::to_string(graph_.inputs().size());
    return std::get<ir::Input>(input.primitive).is_weight ? graph_.weight(name, type)
                                                          : graph_.input(name, type);
  }

  /// `value` mixed with what a few steps make of it, so that it keeps its shape.
  Value evolved(Value value, Dice& own, int depth) {
    pool_ = {value};
    for (int64_t steps = dice_.between(1, 3); steps > 0; --steps) {
      const Value next = step(pool_.back());
      const TensorType& type = graph_.type(next);
      if (type.elements() <= kMaxElements / 4 && type.rank() <= 5) pool_.push_back(next);
    }
    if (depth < 2 && own.one_in(5)) pool_.push_back(looped(pool_.back(), own, depth + 1));
    const Value other =
        shape(pool_.back()) == shape(value) ? pool_.back() : total(pool_.back(), shape(value));
    return dice_.one_in(3) ? other : tamed(graph_.map(MapOp::add, {value, other}));
  }

  Value total(Value value, const Shape& wanted) {
    std::vector<int64_t> axes(shape(value).size());
    std::iota(axes.begin(), axes.end(), 0);
    return graph_.broadcast(tamed(graph_.reduce(ReduceOp::sum, value, axes)), wanted);
  }

  /// Carries `value` through a loop, whose count may be fixed, given or decided as it runs.
  Value looped(Value value, Dice& own, int depth) {
    Generator inner(static_cast<uint32_t>(own.between(0, 1 << 30)), 1);
    Graph& body = inner.graph_;
    const Value old = body.input("carried", graph_.type(value));
    const bool has_second = own.one_in(3);
    const Value second = has_second ? body.input("second", graph_.type(value)) : old;
    const Value next = inner.evolved(second, own, depth);
    body.update(old, next);
    if (has_second) body.update(second, old);
    const bool stacks = own.one_in(2);
    if (stacks) body.output("rows", own.one_in(3) ? next : inner.earlier());

    LoopControl control{.limit = own.among({0, 1, 1, 2, 3, 3, 5, 6}), .is_reversed = own.one_in(3)};
    if (own.one_in(3)) {
      const Value odd = inner.remainder(inner.total(own.one_in(2) ? next : inner.fresh({}), {}), 3);
      body.output(control.flag = "flag", own.one_in(2) ? odd : body.cast(odd, DType::boolean));
    }
    if (own.one_in(2)) control.count = remainder(own.one_in(3) ? total(value, {}) : fresh({}), 5);
    std::vector<Value> operands(has_second ? 2 : 1, value);
    for (const Value input : std::span(body.inputs()).subspan(operands.size())) {
      operands.push_back(operand_for(body.nodes()[input.id], control.limit));
    }
    const std::vector<Value> results = graph_.loop(body, operands, control);
    if (stacks && depth == 0) graph_.output("rows", results.back());
    if (!stacks || depth == 0) return results[0];
    return tamed(graph_.map(MapOp::sub, {results[0], total(results.back(), shape(value))}));
  }

  uint32_t seed_;
  Dice dice_;
  int64_t chips_;
  Graph graph_;
  std::vector<Value> pool_;
};

}  // namespace

Graph random_graph(uint32_t seed, int64_t chips) { return Generator(seed, chips).finish(); }

Graph random_layers(uint32_t seed, int64_t chips) { return Generator(seed, chips).finish_layers(); }

}  // namespace tilery::test
