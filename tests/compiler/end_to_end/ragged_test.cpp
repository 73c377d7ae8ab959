// Products of groups of rows, whose sizes are known only at run time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "fails_with.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

Value integers(Graph& graph, const std::vector<int32_t>& numbers) {
  std::vector<Value> parts;
  parts.reserve(numbers.size());
  for (const int32_t each : numbers) parts.push_back(graph.constant(each, {DType::int32, {1}}));
  return graph.concatenate(parts, 0);
}

/// With no `ends`, they are an input.
Graph grouped(const Shape& matrices, int64_t rows, const std::vector<int32_t>& ends = {},
              DType dtype = DType::bf16) {
  Graph graph;
  const Value x = graph.input("x", {dtype, {rows, matrices[1]}});
  const Value w = graph.weight("w", {dtype, matrices});
  const Value given =
      ends.empty() ? graph.input("ends", {DType::int32, {matrices[0]}}) : integers(graph, ends);
  graph.output("y", graph.ragged_contract(x, w, given));
  return graph;
}

const Report::Kernel& ragged_kernel(const Report& report) {
  return *std::ranges::find_if(
      report.kernels, [](const Report::Kernel& each) { return each.name.starts_with("ragged_"); });
}

TEST(Ragged, EachRowMeetsItsGroupsMatrix) {
  Graph graph;
  const Value x = graph.constant(1, {DType::fp32, {7, 2}});
  const Value group = graph.cast(graph.iota(0, {DType::int32, {5, 2, 1}}), DType::fp32);
  graph.output("y", graph.ragged_contract(x, group, integers(graph, {-1, 2, 1, 3, 5})));
  for (const Target target : {Target::cpu, Target::sim}) {
    EXPECT_EQ(run(graph, Chip::load("tiny"), target).outputs[0],
              (std::vector<double>{2, 2, 6, 8, 8, 0, 0}));
  }
}

TEST(Ragged, AGroupMayHaveNoRowOrAllOfThem) {
  const std::vector<std::vector<int32_t>> cases = {
      {0, 0, 0, 0}, {0, 70, 70, 70}, {0, 0, 0, 99}, {1, 2, 3, 70}, {33, 33, 60, 61}};
  for (uint32_t seed = 0; seed < cases.size(); ++seed) {
    const Graph graph = grouped({4, 19, 21}, 70, cases[seed]);
    EXPECT_TRUE(agrees(graph, Chip::load("tiny"))) << seed;
    EXPECT_TRUE(agrees(graph, random_chip(seed))) << seed;
  }
}

TEST(Ragged, AMatrixIsReadOnceIfItIsChosenAndOtherwiseNever) {
  constexpr int64_t kMatrixBytes = int64_t{512} * 1024 * 2;
  const Report report =
      estimate(grouped({8, 512, 1024}, 12, {0, 5, 5, 5, 6, 6, 10, 10}), Chip::load("edge"));
  const Report::Kernel& kernel = ragged_kernel(report);
  EXPECT_NEAR(static_cast<double>(kernel.dram_bytes()) / kMatrixBytes, 3, 0.2);
  EXPECT_NEAR(static_cast<double>(report.tensor_bytes) / kMatrixBytes, 3, 0.2);
  EXPECT_EQ(kernel.counters[arch::Counter::matrix_macs], 10 * 512 * 1024);
  EXPECT_EQ(kernel.flops, 2 * 10 * 512 * 1024);
  EXPECT_FALSE(report.spare_work);
}

TEST(Ragged, OnlyTheChosenOfPreparedMatricesAreNeeded) {
  Graph graph;
  const Value w = graph.cast(graph.weight("w", {DType::fp32, {4, 256, 256}}), DType::bf16);
  const Value x = graph.input("x", {DType::bf16, {4, 256}});
  graph.output("y", graph.ragged_contract(x, w, integers(graph, {0, 4, 4, 4})));
  const Report report = estimate(graph, Chip::load("edge"));
  EXPECT_NEAR(static_cast<double>(report.tensor_bytes) / (256 * 256 * 2), 1, 0.1);
}

TEST(Ragged, RowsThatAScatterLeftZeroAreSkipped) {
  for (const uint32_t seed : seeds(6)) {
    Graph graph;
    // Three scores of the 4 x 5 are set, and the first two may be the same one.
    const TensorType three{DType::int32, {3}};
    const Value picks = graph.map(MapOp::abs, {graph.input("picks", three)});
    const Value places = graph.map(MapOp::add, {picks, integers(graph, {0, 0, 13})});
    const Value scores = graph.scatter(ScatterOp::set, graph.constant(0, {DType::fp32, {20}}),
                                       seed % 2 == 0 ? places : integers(graph, {7, 7, 2}),
                                       graph.input("scores", {DType::fp32, {3}}));
    const Shape all = {4, 5, 6};
    const Value scales =
        graph.view(graph.reshape(scores, {5, 4}), all, {{0, {0, 1, 0}}, {0, {1, 0, 0}}});
    const Value x = graph.broadcast(graph.input("x", {DType::fp32, {5, 6}}), all);
    const Value y = graph.contract("bmk,bnk->bmn", graph.map(MapOp::mul, {x, scales}),
                                   graph.weight("w", {DType::fp32, {4, 7, 6}}));
    graph.output("sum", graph.reduce(ReduceOp::sum, y, {0}));
    graph.output("each", graph.map(MapOp::add, {y, graph.constant(1, graph.type(y))}));
    const Chip chip = random_chip(seed);
    EXPECT_TRUE(agrees(graph, chip)) << "seed " << seed;
    EXPECT_EQ(estimate(graph, chip).flops(), 2 * 3 * 6 * 7);
  }
}

TEST(Ragged, InterleavedColumnsAreNotReadOneByOne) {
  Graph graph;
  const Value x = graph.input("x", {DType::bf16, {256, 8}});
  const Value w = graph.weight("w", {DType::bf16, {3, 8, 256}});
  const Value y = graph.ragged_contract(x, w, integers(graph, {90, 150, 256}));
  const auto half = [&](int64_t first) {
    return graph.view(y, {256, 128}, {{0, {1, 0}}, {first, {0, 2}}});
  };
  graph.output("y", graph.map(MapOp::mul, {half(0), half(1)}));
  const Chip chip = Chip::load("edge").replace({{"core.count", "1"}});
  EXPECT_TRUE(agrees(graph, chip));
  EXPECT_LT(estimate(graph, chip).kernels.back().cycles(), 256 * 256 / 4);
}

TEST(Ragged, GatheredRowsAreReadWhereTheyLie) {
  for (const uint32_t seed : seeds(12)) {
    Graph graph;
    const Value tokens = graph.input("tokens", {DType::bf16, {4, 24}});
    const Value picks = graph.map(MapOp::abs, {graph.input("picks", {DType::int32, {50}})});
    const Value w = graph.weight("w", {DType::bf16, {3, 24, 20}});
    const Value ends = integers(graph, {3, 3, 41});
    graph.output("y", graph.ragged_contract(graph.gather(tokens, picks), w, ends));
    const Chip chip = random_chip(seed).replace({{"core.matrix.types", "bf16"}});
    EXPECT_TRUE(agrees(graph, chip)) << "seed " << seed;
    const Report real = run(graph, chip).report;
    EXPECT_NE(ragged_kernel(real).mapping.find("rows read by index"), std::string::npos);
    EXPECT_EQ(steered_estimate(graph, chip).kernels, real.kernels) << "seed " << seed;
    EXPECT_EQ(ragged_kernel(estimate(graph, chip)).flops, 2 * 41 * 24 * 20);
  }
}

TEST(Ragged, DrawnGroupsHoldEveryRowAndAreAsManyAsTheOddsSay) {
  const auto chosen = [](const Segments& segments, double skew) {
    const std::vector<int32_t> table = segments.drawn_tables(skew).front();
    std::vector<int64_t> sizes(segments.groups);
    for (int64_t block = 1; block <= table[0]; ++block) {
      const int32_t* entry = &table[block * Segments::kFields];
      sizes[entry[Segments::kGroup]] += entry[Segments::kRows];
    }
    EXPECT_EQ(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}), segments.rows);
    EXPECT_LE(std::ranges::max(sizes), segments.rows / segments.choices);
    return static_cast<double>(segments.groups - std::ranges::count(sizes, 0));
  };
  EXPECT_EQ(chosen({8, 16, 1, 8}, 4), 8);
  EXPECT_NEAR(chosen({128, 128, 16, 8}, 0), 128 * (1 - std::pow(1 - 8.0 / 128, 16)), 1.5);
  double skewed = 0;
  double total = 0;
  for (int rank = 1; rank <= 64; ++rank) total += 1.0 / rank;
  for (int rank = 1; rank <= 64; ++rank) skewed += 1 - std::pow(1 - 1 / (rank * total), 100);
  EXPECT_NEAR(chosen({100, 64, 100, 1}, 1), skewed, 1.5);
}

TEST(Ragged, WrongOperandsAreNamed) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {4, 3}});
  const Value w = graph.input("w", {DType::fp32, {2, 3, 5}});
  EXPECT_FAILS(graph.ragged_contract(x, x, integers(graph, {1, 2})), "matrices[g, k, n]");
  EXPECT_FAILS(graph.ragged_contract(x, w, integers(graph, {1})), "must be int32[2]");
  const std::string text = grouped({2, 3, 5}, 4).to_text();
  EXPECT_TRUE(text.starts_with("tilery graph 2\n"));
  EXPECT_EQ(Graph::parse(text).to_text(), text);
}

TEST(Routing, AHistogramAndAnUnsortingNeedNoLongScatter) {
  Graph graph;
  const Value ids = graph.map(MapOp::abs, {graph.input("ids", {DType::int32, {200}})});
  const Value rows = graph.input("rows", {DType::fp32, {200, 6}});
  graph.output("counts", graph.scatter(ScatterOp::add, graph.input("start", {DType::int32, {4}}),
                                       ids, graph.input("terms", graph.type(ids))));
  graph.output("unsorted", graph.scatter(ScatterOp::set, graph.constant(9, graph.type(rows)),
                                         graph.cast(graph.sort(ids, 0), DType::int64), rows));
  EXPECT_TRUE(agrees(graph, Chip::load("edge")));
  const Report report = run(graph, Chip::load("edge")).report;
  for (const Report::Kernel& kernel : report.kernels) {
    // Only the 200 positions themselves are scattered.
    if (kernel.name.starts_with("scatter_")) {
      EXPECT_LT(kernel.cycles(), 1000) << kernel.name;
    }
  }

  Graph faulty;
  const Value signed_ids = faulty.input("ids", {DType::int32, {200}});
  const Value bins = faulty.input("start", {DType::int32, {4}});
  faulty.output("counts", faulty.scatter(ScatterOp::add, bins, signed_ids, signed_ids));
  EXPECT_FAILS(run(faulty, Chip::load("edge")), "index");
}

}  // namespace
}  // namespace tilery::test
