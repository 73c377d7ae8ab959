// Kernels that read matrices and rows that indices choose, as a mixture of experts has.
#include <algorithm>
#include <random>

#include "fails_with.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

struct Experts {
  int64_t count = 4;  ///< indices run from 0 to 3
  int64_t chosen = 2, rows = 1, depth = 16, columns = 16;
  DType stored = DType::fp32;
  DType dtype = DType::fp32;
  bool is_transposed = false;
};

Graph experts_graph(const Experts& it) {
  Graph graph;
  const Shape matrices = it.is_transposed ? Shape{it.count, it.columns, it.depth}
                                          : Shape{it.count, it.depth, it.columns};
  const Value table = graph.weight("table", {it.stored, matrices});
  const Value picks = graph.map(MapOp::abs, {graph.input("picks", {DType::int64, {it.chosen}})});
  Value picked = graph.gather(it.is_transposed ? graph.permute(table, {0, 2, 1}) : table, picks);
  if (it.stored != it.dtype) picked = graph.cast(picked, it.dtype);
  const Value x = graph.input("x", {it.dtype, {it.chosen, it.rows, it.depth}});
  const Value y = graph.contract("bmk,bkn->bmn", x, picked);
  graph.output("y", graph.map(MapOp::add, {y, graph.input("bias", graph.type(y))}));
  return graph;
}

bool reads_by_index(const Report& report) {
  return std::ranges::any_of(report.kernels, [](const Report::Kernel& kernel) {
    return kernel.mapping.find("read by index") != std::string::npos;
  });
}

TEST(Lookups, AgreeWithTheCpuOnRandomChips) {
  const std::vector<uint32_t> all = many_seeds(100);
  size_t folded = 0;
  for (const uint32_t seed : all) {
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    Experts experts{4, up_to(5), up_to(2) == 1 ? 1 : up_to(70), up_to(70), up_to(70)};
    experts.stored = experts.dtype = up_to(2) == 1 ? DType::fp32 : DType::bf16;
    if (up_to(4) == 1) experts.stored = DType::int8;
    experts.is_transposed = up_to(2) == 1;
    const Graph graph = experts_graph(experts);
    const Chip chip = random_chip(seed).replace({{"links.count", "2"}});
    EXPECT_TRUE(agrees(graph, chip, 0, {}, up_to(2))) << "seed " << seed;
    folded += reads_by_index(estimate(graph, chip)) ? 1 : 0;
  }
  EXPECT_GE(folded, all.size() / 2);
}

TEST(Lookups, OnlyTheChosenMatricesCrossTheDramPinsAndOnce) {
  for (const int64_t chosen : {1, 2}) {
    const Graph graph = experts_graph({8, chosen, 1, 4096, 14336, DType::bf16, DType::bf16, true});
    const Report report = estimate(graph, Chip::load("server"));
    const auto bytes = static_cast<double>(chosen * 4096 * 14336 * 2);
    EXPECT_NEAR(static_cast<double>(report.dram_bytes()) / bytes, 1, 0.02);
    EXPECT_LT(report.seconds(), 1.5 * bytes / 1638e9);  // by way of a copy, it would be three times
  }
}

TEST(Lookups, SumsAndRaggedEpiloguesReadLongRowsByIndex) {
  const Chip chip = Chip::load("edge").replace({{"shared_sram.size", "64 KiB"}});
  for (const uint32_t seed : many_seeds(6)) {
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    const int64_t tokens = 32 + up_to(20);
    const int64_t choices = up_to(3);
    const int64_t columns = 128 + up_to(200);
    Graph graph;
    const Value picks =
        graph.map(MapOp::abs, {graph.input("picks", {DType::int32, {tokens * choices}})});
    Value y = graph.gather(graph.weight("table", {DType::fp32, {4, columns}}), picks);
    if (seed % 2 == 0) {
      y = graph.reshape(y, {tokens, choices, columns});
      y = graph.reduce(ReduceOp::sum, y, {choices > 1 ? 1 : 2});
    } else {
      const TensorType groups{DType::int32, {3}};
      const Value ends = graph.map(MapOp::mul, {graph.iota(0, groups), graph.constant(15, groups)});
      y = graph.map(MapOp::add, {y, graph.ragged_contract(
                                        graph.input("x", {DType::fp32, {tokens * choices, 5}}),
                                        graph.weight("w", {DType::fp32, {3, 5, columns}}), ends)});
    }
    graph.output("y", y);
    EXPECT_TRUE(agrees(graph, chip)) << "seed " << seed;
    EXPECT_TRUE(reads_by_index(estimate(graph, chip))) << "seed " << seed;
  }
}

TEST(Lookups, AnIndexOutOfRangeIsAFault) {
  EXPECT_FAILS(run(experts_graph({.count = 2, .chosen = 12}), Chip::load("edge")), "index");
}

}  // namespace
}  // namespace tilery::test
