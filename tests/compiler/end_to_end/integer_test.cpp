#include "harness.hpp"

namespace tilery::test {
namespace {

using arch::Counter;

TEST(Int8, AContractionUsesTheInt8Array) {
  const Chip chip = Chip::load("edge");
  const Report narrow = estimate(matmul_graph(512, 1024, 512, DType::int8), chip);
  const Report wide = estimate(matmul_graph(512, 1024, 512, DType::bf16), chip);
  EXPECT_EQ(narrow.counters[Counter::matrix_macs], 512 * 1024 * 512);
  EXPECT_LT(narrow.counters[Counter::matrix_busy], 0.6 * wide.counters[Counter::matrix_busy]);
}

TEST(Int8, ScaledWeightsCrossDramAsInt8) {
  constexpr int64_t kSize = 1024;
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    Graph graph;
    const Value weights = graph.cast(graph.weight("w", {DType::int8, {kSize, kSize}}), dtype);
    const Value scales = graph.broadcast(graph.weight("s", {dtype, {kSize, 1}}), {kSize, kSize});
    const Value scaled = graph.permute(graph.map(MapOp::mul, {weights, scales}), {1, 0});
    graph.output("y", graph.contract("mk,kn->mn", graph.input("x", {dtype, {2, kSize}}), scaled));
    for (const char* sram : {"0", "8 MiB"}) {
      const Chip chip = streaming("edge").replace({{"shared_sram.size", sram}});
      const Report report = estimate(graph, chip);
      EXPECT_GE(report.counters[Counter::dram_read_bytes], kSize * kSize);
      EXPECT_LT(report.counters[Counter::dram_read_bytes], 1.2 * kSize * kSize);
      EXPECT_LE(report.counters[Counter::dram_write_bytes], 2 * kSize * 4);
      EXPECT_EQ(report.counters[Counter::matrix_macs], 2 * kSize * kSize);
      EXPECT_LT(compile(graph, chip).prepared_bytes, 1.2 * kSize * kSize);
    }
    EXPECT_TRUE(agrees(graph, Chip::load("edge")));
  }
}

/// `(int64(1 / x) + 1) * 3` where `x` passes `test` against 0, and otherwise 7.
Graph reciprocal_where(MapOp test, bool also_uses_all) {
  Graph graph;
  const TensorType wide{DType::int64, {100}};
  const Value x = graph.input("x", {DType::fp32, {100}});
  const Value ratio = graph.map(MapOp::div, {graph.constant(1, graph.type(x)), x});
  const Value whole = graph.cast(ratio, DType::int64);
  const Value more = graph.map(MapOp::add, {whole, graph.constant(1, wide)});
  const Value value = graph.map(MapOp::mul, {more, graph.constant(3, wide)});
  const Value chosen = graph.map(test, {x, graph.constant(0, graph.type(x))});
  graph.output("y", graph.cast(graph.map(MapOp::select, {chosen, value, graph.constant(7, wide)}),
                               DType::int32));
  if (also_uses_all) graph.output("z", graph.cast(more, DType::int32));
  return graph;
}

TEST(Int64, OverflowFaultsOnlyWhereTheValueIsUsed) {
  const Chip chip = Chip::load("tiny");
  EXPECT_TRUE(agrees(reciprocal_where(MapOp::ne, false), chip));
  EXPECT_THROW(run(reciprocal_where(MapOp::le, false), chip), Fault);
  EXPECT_THROW(run(reciprocal_where(MapOp::ne, true), chip), Fault);
}

TEST(Int64, NestedSelectsDiscardTogether) {
  Graph graph;
  const TensorType type{DType::int64, {100}};
  const auto number = [&](double value) { return graph.constant(value, type); };
  const Value x = graph.input("x", type);
  const Value large = graph.map(MapOp::mul, {x, number(0x1p30 + 1)});
  const Value inner = graph.map(MapOp::select, {graph.map(MapOp::lt, {x, number(-1)}), x, large});
  const Value outer = graph.map(MapOp::select, {graph.map(MapOp::lt, {x, number(2)}), inner, x});
  graph.output("y", graph.cast(outer, DType::int32));
  EXPECT_TRUE(agrees(graph, Chip::load("tiny")));
}

}  // namespace
}  // namespace tilery::test
