#include "decoder_graph.hpp"

#include <fmt/core.h>

#include "harness.hpp"

namespace tilery::test {
namespace {

class DecoderWriter {
 public:
  explicit DecoderWriter(const DecoderSizes& sizes) : s_(sizes), rows_(s_.batch * s_.tokens) {}

  Graph write() {
    const Shape shape = {s_.batch, s_.tokens, s_.width};
    Value x = g_.input("x", {s_.dtype, shape});
    const Value rows = cache_rows();
    for (layer_ = 0; layer_ < s_.layers; ++layer_) {
      g_.set_source(fmt::format("layers.{}", layer_));
      x = g_.map(MapOp::add, {x, g_.reshape(attend(flat(x), rows), shape)});
      const Value mixed = s_.experts > 0 ? route(flat(x)) : perceptron(flat(x));
      x = g_.map(MapOp::add, {x, g_.reshape(mixed, shape)});
    }
    g_.set_source("");
    g_.output("y", g_.cast(x, DType::fp32));
    return g_;
  }

 private:
  Value with(MapOp op, Value value, double constant) {
    return g_.map(op, {value, g_.constant(constant, g_.type(value))});
  }
  Value with(MapOp op, Value value, int64_t constant) {
    return with(op, value, static_cast<double>(constant));
  }
  Value flat(Value x) { return g_.reshape(g_.map(MapOp::tanh, {x}), {rows_, s_.width}); }
  Value weight(const char* name, const Shape& shape) {
    return g_.weight(fmt::format("{} {}", name, layer_), {s_.dtype, shape});
  }
  Value scaled(Value sums) { return g_.cast(with(MapOp::mul, sums, 1.0 / 16), s_.dtype); }
  Value linear(const char* name, Value x, int64_t columns) {
    return scaled(g_.contract("mk,nk->mn", x, weight(name, {columns, g_.type(x).shape[1]})));
  }

  /// Where each token goes in the sequences' caches, with its position checked as front ends do.
  Value cache_rows() {
    const TensorType type{DType::int32, {s_.batch, s_.tokens}};
    const Value given = g_.map(MapOp::abs, {g_.input("positions", type)});
    const Value position =
        with(MapOp::rem, g_.map(MapOp::add, {given, g_.iota(1, type)}), s_.context);
    const Value zero = g_.constant(0, type);
    const Value is_inside = g_.map(MapOp::bit_and, {g_.map(MapOp::le, {zero, position}),
                                                    with(MapOp::lt, position, s_.context)});
    const Value checked = g_.map(MapOp::select, {is_inside, position, zero});
    const Value first = with(MapOp::mul, g_.iota(0, type), s_.context);
    return g_.reshape(g_.map(MapOp::add, {first, checked}), {rows_});
  }

  Value cached(const char* name, const char* projection, Value x, Value rows) {
    const Shape shape = {s_.batch, s_.context, s_.key_heads, s_.head};
    const Value added =
        g_.reshape(linear(projection, x, s_.key_heads * s_.head), {rows_, s_.key_heads, s_.head});
    const Value cache = g_.input(fmt::format("{} {}", name, layer_), {s_.dtype, shape});
    const Value table = g_.reshape(cache, {s_.batch * s_.context, s_.key_heads, s_.head});
    const Value updated = g_.reshape(g_.scatter(ScatterOp::set, table, rows, added), shape);
    g_.update(cache, updated);
    return updated;
  }

  Value attend(Value x, Value rows) {
    const int64_t inner = s_.key_heads * s_.queries * s_.head;
    const Value queries = g_.reshape(linear("query", x, inner),
                                     {s_.batch, s_.tokens, s_.key_heads, s_.queries, s_.head});
    const Value keys = cached("keys", "key", x, rows);
    const Value values = cached("values", "value", x, rows);
    const Value scores =
        with(MapOp::mul, g_.contract("bthgd,bkhd->bhtgk", queries, keys), 1.0 / 16);
    const Shape shape = g_.type(scores).shape;
    const auto over_keys = [&](ReduceOp op, Value value) {
      const Value reduced = g_.reduce(op, value, {4});
      return g_.broadcast(g_.reshape(reduced, {shape[0], shape[1], shape[2], shape[3], 1}), shape);
    };
    const Value powers =
        g_.map(MapOp::exp, {g_.map(MapOp::sub, {scores, over_keys(ReduceOp::max, scores)})});
    const Value shares = g_.map(MapOp::div, {powers, over_keys(ReduceOp::sum, powers)});
    const Value mixed = g_.contract("bhtgk,bkhd->bthgd", g_.cast(shares, s_.dtype), values);
    return linear("out", g_.reshape(g_.cast(mixed, s_.dtype), {rows_, inner}), s_.width);
  }

  Value perceptron(Value x) {
    return linear("down", g_.map(MapOp::tanh, {linear("up", x, s_.hidden)}), s_.width);
  }

  Value route(Value x) {
    const Value scores =
        g_.input(fmt::format("scores {}", layer_), {DType::int32, {rows_, s_.experts}});
    const Value best = g_.view(g_.sort(scores, 1, true), {rows_, 2}, {{0, {1, 0}}, {0, {0, 1}}});
    const Value chosen = g_.reshape(best, {2 * rows_});
    const Value order = g_.sort(chosen, 0);
    const TensorType pairs{DType::int32, {s_.experts, 2 * rows_}};
    const Value is_before =
        g_.map(MapOp::le, {g_.broadcast(chosen, pairs.shape), g_.iota(0, pairs)});
    const Value ends = g_.reduce(ReduceOp::sum, g_.cast(is_before, DType::int32), {1});
    const auto expert = [&](const char* name, Value rows, int64_t columns) {
      const Value matrices = weight(name, {s_.experts, g_.type(rows).shape[1], columns});
      return scaled(g_.ragged_contract(rows, matrices, ends));
    };
    const Value sorted = g_.gather(x, with(MapOp::div, order, int64_t{2}));
    const Value results =
        expert("down", g_.map(MapOp::tanh, {expert("up", sorted, s_.hidden)}), s_.width);
    const Value back = g_.scatter(ScatterOp::set, g_.constant(0, g_.type(results)), order, results);
    const Value each = g_.cast(g_.reshape(back, {rows_, 2, s_.width}), DType::fp32);
    return g_.cast(g_.reduce(ReduceOp::sum, each, {1}), s_.dtype);
  }

  const DecoderSizes s_;
  const int64_t rows_;
  int64_t layer_ = 0;
  Graph g_;
};

}  // namespace

Graph two_layers(int64_t rows, int64_t width, int64_t hidden, DType dtype) {
  Graph graph;
  const Value x = graph.input("x", {dtype, {rows, width}});
  const Value up = graph.contract("mk,nk->mn", x, graph.weight("up", {dtype, {hidden, width}}));
  const Value down = graph.weight("down", {dtype, {width, hidden}});
  const Value between = graph.cast(graph.map(MapOp::abs, {up}), dtype);
  graph.output("y", graph.contract("mk,nk->mn", between, down));
  return graph;
}

Graph decoder_graph(const DecoderSizes& sizes) { return DecoderWriter(sizes).write(); }

}  // namespace tilery::test
