// Attention in each framework's spelling, and its check against the CPU target.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "harness.hpp"

namespace tilery::test::attention_graph {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Spec {
  int64_t batch = 1, heads = 1, group = 1, queries = 1, keys = 2, depth = 4, width = 4;
  DType dtype = DType::bf16;
  std::optional<int64_t> last_key;  ///< that query 0 may see; each later one sees one more
  int64_t window = 0;               ///< how many keys a query may see, if that is limited
  bool has_position = false;        ///< a run-time number is added to `last_key`
  bool has_padding = false, has_bias = false, has_cap = false;
  double fill = -kInfinity;
  bool adds_mask = false;
  bool guards_empty_rows = true;
  bool divides_first = false;
  bool flattens_heads = false;     ///< for the contractions, as PyTorch's bmm does
  bool keeps_weights = false;      ///< as an output
  bool interleaves_heads = false;  ///< in the keys and values, as JAX lays them out
  bool has_lengths = false;        ///< each sequence has a position of its own
  int64_t chunk = 0;               ///< a query sees only the keys in the chunk of its last one
  bool has_documents = false;      ///< as chunks, but their ends are in a tensor
  bool stores_mask = false;        ///< so that it reaches attention as data
  enum class Sink : uint8_t { none, last, first, apart } sink = Sink::none;
  bool shifts_twice = false;  ///< by the maximum
  int64_t second_depth = 0;   ///< of a second product, whose keys all heads share
  int64_t selected = 0;       ///< indices for each query, which name the only keys that it sees
  bool selects_across_rows = false;
  bool values_are_keys = false;                               ///< or the start of each
  std::optional<DType> key_codes, second_codes, value_codes;  ///< that each is dequantised from
  enum class Scales : uint8_t { none, constant, tensor, head, key, channel } scales = Scales::none;
  bool has_zero_points = false;  ///< which lie as the scales do
  bool scales_in_fp32 = true;    ///< otherwise in `dtype`
  int64_t page = 0;              ///< if set, what each key has is gathered, so many at a time
};

class Builder {
 public:
  explicit Builder(const Spec& spec)
      : s_(spec), shape_{s_.batch, s_.heads * s_.group, s_.queries, s_.keys} {}

  Graph build() {
    const Value q = g_.input("q", {s_.dtype, {s_.batch, s_.queries, shape_[1], s_.depth}});
    Value product = contract("qd,{}kd->{}qk", g_.permute(q, {0, 2, 1, 3}), repeated("k", s_.depth));
    if (s_.second_depth > 0) product = g_.map(MapOp::add, {product, second_product()});
    Value scores = masked(scaled(product));
    const bool joins = s_.sink == Spec::Sink::last || s_.sink == Spec::Sink::first;
    const int64_t first = s_.sink == Spec::Sink::first ? 1 : 0;
    const int64_t length = s_.keys + (joins ? 1 : 0);
    Value sinks;
    if (s_.sink != Spec::Sink::none) {
      sinks = g_.broadcast(with(MapOp::mul, g_.weight("sinks", {DType::fp32, {shape_[1], 1}}), 2),
                           {shape_[0], shape_[1], shape_[2]});
    }
    if (joins) {
      const Value column = along(sinks, 1);
      scores = g_.concatenate({first == 1 ? column : scores, first == 1 ? scores : column}, 3);
    }
    if (s_.shifts_twice && s_.sink != Spec::Sink::apart) {
      scores = g_.map(MapOp::sub, {scores, along(g_.reduce(ReduceOp::max, scores, {3}), length)});
    }
    Value largest = g_.reduce(ReduceOp::max, scores, {3});
    if (s_.sink == Spec::Sink::apart) largest = g_.map(MapOp::max, {sinks, largest});
    if (s_.guards_empty_rows) largest = replaced(largest, -kInfinity, 0);
    Value weights = g_.map(MapOp::exp, {g_.map(MapOp::sub, {scores, along(largest, length)})});
    Value total = g_.reduce(ReduceOp::sum, weights, {3});
    if (s_.sink == Spec::Sink::apart) {
      total =
          g_.map(MapOp::add, {total, g_.map(MapOp::exp, {g_.map(MapOp::sub, {sinks, largest})})});
    }
    if (s_.guards_empty_rows) total = replaced(total, 0, 1);
    if (s_.divides_first) weights = g_.map(MapOp::div, {weights, along(total, length)});
    if (joins) {
      weights =
          g_.view(weights, shape_,
                  {{0, {1, 0, 0, 0}}, {0, {0, 1, 0, 0}}, {0, {0, 0, 1, 0}}, {first, {0, 0, 0, 1}}});
    }
    if (s_.keeps_weights) g_.output("weights", weights);
    Value result = contract("qk,{}kd->{}qd", g_.cast(weights, s_.dtype), repeated("v", s_.width));
    if (!s_.divides_first) {
      result = g_.map(MapOp::mul,
                      {result, along(g_.map(MapOp::div, {like(total, 1), total}), s_.width)});
    }
    result = g_.permute(g_.cast(result, s_.dtype), {0, 2, 1, 3});
    g_.output("y", g_.cast(g_.reshape(result, {s_.batch * s_.queries, shape_[1] * s_.width}),
                           DType::fp32));
    return std::move(g_);
  }

 private:
  Value like(Value value, double number) { return g_.constant(number, TensorType(g_.type(value))); }
  Value with(MapOp op, Value value, double number) {
    return g_.map(op, {value, like(value, number)});
  }
  Value replaced(Value value, double from, double to) {
    return g_.map(MapOp::select, {with(MapOp::eq, value, from), like(value, to), value});
  }
  Value along(Value rows, int64_t length) {
    const Value column = g_.reshape(rows, {shape_[0], shape_[1], shape_[2], 1});
    return g_.broadcast(column, {shape_[0], shape_[1], shape_[2], length});
  }
  /// For each sequence, along the first axis, and each key.
  Value of_keys(const std::string& name, DType dtype, const Shape& shape, size_t key_axis) {
    if (s_.page == 0) return g_.input(name, {dtype, shape});
    if (table_ == Value{}) {
      const Value table = g_.input("table", {DType::int32, {s_.batch, s_.keys / s_.page}});
      table_ = with(MapOp::add, table, kInputBound);
    }
    Shape pool = shape;
    pool[0] = 2 * kInputBound + 1;
    pool[key_axis] = s_.page;
    Shape order(shape.size() + 1);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2,
                order.begin() + 1 + static_cast<std::ptrdiff_t>(key_axis));
    return g_.reshape(g_.permute(g_.gather(g_.input(name, {dtype, pool}), table_), order), shape);
  }
  /// Scales are powers of two up to 1, so that dequantised numbers are exact, and small.
  Value cached(const std::string& name, std::optional<DType> codes, const Shape& shape,
               size_t head_axis) {
    using Scales = Spec::Scales;
    const size_t key_axis = head_axis == 1 ? 3 : 1;
    const Value stored = of_keys(name, codes.value_or(s_.dtype), shape, key_axis);
    if (!codes) return stored;
    if (s_.scales == Scales::none) return g_.cast(stored, s_.dtype);
    const DType dtype = s_.scales_in_fp32 ? DType::fp32 : s_.dtype;
    Value x = g_.cast(stored, dtype);
    if (s_.scales == Scales::constant) return g_.cast(with(MapOp::mul, x, 0.5), s_.dtype);
    Shape own = s_.scales == Scales::key ? shape : Shape(shape.size(), 1);
    if (s_.scales != Scales::tensor) own[head_axis] = shape[head_axis];
    own.back() = s_.scales == Scales::channel ? shape.back() : 1;
    if (s_.has_zero_points) {
      const Value zero =
          g_.cast(s_.scales == Scales::key ? of_keys(name + "_zero", DType::int8, own, key_axis)
                                           : g_.input(name + "_zero", {DType::int8, own}),
                  dtype);
      x = g_.map(MapOp::sub, {x, g_.broadcast(zero, shape)});
    }
    const Value pick = g_.input(name + "_scale", {dtype, own});
    const Value scale = g_.map(MapOp::select, {with(MapOp::lt, pick, 0), like(pick, 0.25),
                                               like(pick, s_.has_zero_points ? 0.5 : 1)});
    return g_.cast(g_.map(MapOp::mul, {x, g_.broadcast(scale, shape)}), s_.dtype);
  }
  Value repeated(const std::string& name, int64_t length) {
    Value x = keys_;
    if (x != Value{} && s_.values_are_keys) {
      x = g_.view(x, {s_.batch, s_.heads, 1, s_.keys, length},
                  {{0, {1, 0, 0, 0, 0}},
                   {0, {0, 1, 0, 0, 0}},
                   {0, {0, 0, 0, 0, 0}},
                   {0, {0, 0, 0, 1, 0}},
                   {0, {0, 0, 0, 0, 1}}});
    } else {
      const std::optional<DType> codes = name == "k" ? s_.key_codes : s_.value_codes;
      keys_ = x = s_.interleaves_heads
                      ? g_.permute(cached(name, codes, {s_.batch, s_.keys, 1, s_.heads, length}, 3),
                                   {0, 3, 2, 1, 4})
                      : cached(name, codes, {s_.batch, s_.heads, 1, s_.keys, length}, 1);
    }
    return g_.reshape(g_.broadcast(x, {s_.batch, s_.heads, s_.group, s_.keys, length}),
                      {s_.batch, shape_[1], s_.keys, length});
  }
  Value contract(const std::string& rest, Value a, Value b) {
    const std::string batch = s_.flattens_heads ? "h" : "bh";
    const std::string equation = batch + fmt::format(fmt::runtime(rest), batch, batch);
    if (!s_.flattens_heads) return g_.contract(equation, a, b);
    const auto flat = [&](Value x) {
      const Shape shape = g_.type(x).shape;
      return g_.reshape(x, {shape[0] * shape[1], shape[2], shape[3]});
    };
    const Value product = g_.contract(equation, flat(a), flat(b));
    return g_.reshape(product, {shape_[0], shape_[1], shape_[2], g_.type(product).shape[2]});
  }
  Value second_product() {
    const Value q = g_.input("q2", {s_.dtype, {s_.batch, shape_[1], s_.queries, s_.second_depth}});
    const Value k = cached("k2", s_.second_codes, {s_.batch, s_.keys, s_.second_depth}, 0);
    return g_.contract("bhqd,bkd->bhqk", q, k);
  }
  /// A concatenation is always stored, and attention does not look into it.
  Value stored(Value mask) {
    const Shape shape = g_.type(mask).shape;
    return g_.view(g_.concatenate({mask, mask}, 1), shape,
                   {{0, {1, 0, 0, 0}}, {1, {0, 0, 0, 0}}, {0, {0, 0, 1, 0}}, {0, {0, 0, 0, 1}}});
  }
  /// As a front end writes a scatter along the last axis. An index may repeat, or name no key.
  Value selection(const Shape& square) {
    const TensorType type{DType::int32, {s_.batch, s_.queries, s_.selected}};
    const auto places = static_cast<double>(s_.keys + 1);
    Value index = with(MapOp::mul, g_.map(MapOp::abs, {g_.input("picks", type)}), 5);
    index = with(MapOp::rem, g_.map(MapOp::sub, {index, g_.iota(2, type)}), places);
    index = with(MapOp::rem, with(MapOp::add, index, places), places);
    const Value is_inside = g_.map(MapOp::bit_and, {g_.map(MapOp::le, {like(index, 0), index}),
                                                    with(MapOp::lt, index, places)});
    index = g_.map(MapOp::select, {is_inside, index, like(index, 0)});
    for (const int64_t axis : {0, 1}) {
      const double step = axis == 0 ? places * static_cast<double>(s_.queries) : places;
      if (axis == 0 && s_.selects_across_rows) continue;
      index = g_.map(MapOp::add, {index, with(MapOp::mul, g_.iota(axis, type), step)});
    }
    const Value none = g_.constant(0, {DType::boolean, {s_.batch * s_.queries * (s_.keys + 1)}});
    const Value marks =
        g_.scatter(ScatterOp::set, none, index, g_.constant(1, {DType::boolean, type.shape}));
    return g_.view(marks, square, {{0, {s_.queries * (s_.keys + 1), 0, s_.keys + 1, 1}}});
  }
  Value scaled(Value product) {
    Value scores = with(MapOp::mul, product, 0.125);
    if (s_.has_cap) scores = with(MapOp::mul, g_.map(MapOp::tanh, {scores}), 3);
    if (!s_.has_bias) return scores;
    const Value bias = g_.input("bias", {DType::fp32, {shape_[1], s_.queries, s_.keys}});
    return g_.map(MapOp::add, {scores, g_.broadcast(bias, shape_)});
  }
  Value masked(Value scores) {
    const Shape square = {s_.batch, 1, s_.queries, s_.keys};
    const auto positions = [&](int64_t count) {
      return g_.cast(g_.iota(0, {DType::int32, {count}}), DType::int64);
    };
    std::vector<Value> conditions;
    if (s_.last_key) {
      Value last = with(MapOp::add, positions(s_.queries), static_cast<double>(*s_.last_key));
      if (s_.has_position) {
        const Value position = g_.input("position", {DType::int64, {}});
        last = g_.map(MapOp::add, {last, g_.broadcast(position, {s_.queries})});
      }
      last = g_.broadcast(g_.reshape(last, {s_.queries, 1}), square);
      if (s_.has_lengths) {
        const Value lengths = g_.input("lengths", {DType::int64, {s_.batch, 1, 1, 1}});
        const double step = std::floor(static_cast<double>(s_.keys) / 8);
        last = g_.map(MapOp::add, {last, g_.broadcast(with(MapOp::mul, lengths, step), square)});
      }
      const Value key = g_.broadcast(positions(s_.keys), square);
      conditions.push_back(g_.map(MapOp::le, {key, last}));
      if (s_.chunk > 0) {
        const auto size = static_cast<double>(s_.chunk);
        conditions.push_back(
            g_.map(MapOp::eq, {with(MapOp::div, last, size), with(MapOp::div, key, size)}));
      }
      if (s_.window > 0) {
        conditions.push_back(
            with(MapOp::lt, g_.map(MapOp::sub, {last, key}), static_cast<double>(s_.window)));
      }
    }
    if (s_.has_documents) {
      // About one token in seven begins a document.
      const Value marks =
          g_.input("marks", {DType::int32, {s_.batch, std::max(s_.queries, s_.keys)}});
      const Value documents =
          g_.scan(ReduceOp::sum, g_.cast(with(MapOp::eq, marks, 0), DType::int32), 1);
      const Value of_query = g_.view(documents, square, {{0, {1, 0, 0, 0}}, {0, {0, 0, 1, 0}}});
      const Value of_key = g_.view(documents, square, {{0, {1, 0, 0, 0}}, {0, {0, 0, 0, 1}}});
      conditions.push_back(g_.map(MapOp::eq, {of_query, of_key}));
    }
    if (s_.selected > 0) conditions.push_back(selection(square));
    if (s_.has_padding) {
      conditions.push_back(
          g_.broadcast(g_.input("padding", {DType::boolean, {s_.batch, 1, 1, s_.keys}}), square));
    }
    if (conditions.empty()) return scores;
    Value keeps = conditions[0];
    for (size_t i = 1; i < conditions.size(); ++i)
      keeps = g_.map(MapOp::bit_and, {keeps, conditions[i]});
    if (!s_.adds_mask) {
      if (s_.stores_mask) keeps = stored(keeps);
      return g_.map(MapOp::select, {g_.broadcast(keeps, shape_), scores, like(scores, s_.fill)});
    }
    const Value zero = g_.constant(0, {DType::fp32, square});
    const Value mask = g_.map(MapOp::select, {keeps, zero, like(zero, s_.fill)});
    return g_.map(MapOp::add, {scores, g_.broadcast(s_.stores_mask ? stored(mask) : mask, shape_)});
  }

  Spec s_;
  Shape shape_;
  Graph g_;
  Value keys_;
  Value table_;
};

inline Graph attention(const Spec& spec) { return Builder(spec).build(); }

inline bool is_fused(const Report& report) {
  return std::ranges::any_of(
      report.kernels, [](const auto& kernel) { return kernel.name.starts_with("attention"); });
}

/// Results are means of whole numbers up to 3. Returns the chip's report.
inline Report expect_agreement(const Spec& spec, const Chip& chip, Target target = Target::sim,
                               int64_t chips = 1) {
  const Graph graph = attention(spec);
  const std::vector<double> expected = run(graph, chip, Target::cpu).outputs.back();
  const Outcome outcome = run(graph, chip, target, {}, chips);
  const double tolerance = spec.dtype == DType::fp32   ? 2e-5
                           : spec.dtype == DType::fp16 ? 5e-3
                                                       : 4e-2;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double got = outcome.outputs.back()[i];
    if (std::isnan(expected[i]) ? std::isnan(got) : std::abs(got - expected[i]) <= tolerance)
      continue;
    ADD_FAILURE() << "element " << i << " is " << got << ", not " << expected[i] << " with "
                  << outcome.report.kernels.back().mapping;
    break;
  }
  return outcome.report;
}

inline Spec random_spec(uint32_t seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  const auto one_in = [&](int64_t count) { return up_to(count) == 1; };
  Spec spec{up_to(2),
            up_to(3),
            up_to(3),
            one_in(3) ? 1 : up_to(40),
            one_in(3) ? 16 * up_to(8) : 1 + up_to(70),
            1 + up_to(12),
            1 + up_to(12)};
  if (one_in(3)) spec.batch = spec.heads = 1;
  spec.dtype = std::array{DType::fp32, DType::fp32, DType::bf16, DType::fp16}[up_to(4) - 1];
  if (!one_in(4)) spec.last_key = one_in(2) ? 0 : up_to(spec.keys + 8) - 6;
  if (one_in(3)) spec.window = up_to(20);
  spec.has_position = one_in(2);
  spec.has_padding = one_in(4);
  spec.has_bias = one_in(5);
  spec.has_cap = one_in(6);
  if (one_in(3)) spec.fill = std::numeric_limits<float>::lowest();
  spec.adds_mask = one_in(2);
  spec.guards_empty_rows = one_in(2);
  spec.divides_first = one_in(2);
  spec.flattens_heads = one_in(2);
  // Added to a score, a small fill would leave some of it in a row that has every key masked.
  if (!spec.adds_mask && one_in(3)) spec.fill = one_in(2) ? -1e9 : -65504;
  spec.has_lengths = one_in(3);
  if (one_in(6)) spec.chunk = up_to(30);
  spec.has_documents = one_in(8);
  spec.stores_mask = one_in(6);
  if (one_in(3)) spec.sink = static_cast<Spec::Sink>(up_to(3));
  spec.shifts_twice = one_in(6);
  if (one_in(4)) spec.second_depth = 1 + up_to(6);
  return spec;
}

}  // namespace tilery::test::attention_graph
