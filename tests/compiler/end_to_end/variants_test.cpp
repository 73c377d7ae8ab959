// Packed weights, and the rewrites that give the mapper better loop nests.
#include <random>

#include "harness.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

Graph convolution_graph(int64_t channels, int64_t side, int64_t filters, int64_t taps,
                        int64_t stride, DType dtype = DType::bf16) {
  Graph graph;
  const Value image = graph.input("x", {dtype, {1, channels, side, side}});
  const Value weight = graph.weight("w", {dtype, {filters, channels, taps, taps}});
  graph.output("y", graph.contract("ncxyuv,fcuv->nxyf",
                                   windows(graph, image, taps, stride, taps / 2), weight));
  return graph;
}

/// A product of two inputs, with a bias and a ReLU after it.
Graph layer_graph(int64_t m, int64_t k, int64_t n, DType dtype = DType::bf16) {
  Graph graph;
  const Value x = graph.input("x", {dtype, {m, k}});
  const Value sums = graph.contract("mk,kn->mn", x, graph.input("w", {dtype, {k, n}}));
  const TensorType type = graph.type(sums);
  const Value bias = graph.broadcast(graph.input("b", {type.dtype, {1, n}}), type.shape);
  graph.output(
      "y", graph.map(MapOp::max, {graph.map(MapOp::add, {sums, bias}), graph.constant(0, type)}));
  return graph;
}

Graph reduction_graph(ReduceOp op, const TensorType& type, const std::vector<int64_t>& axes) {
  Graph graph;
  const Value x = graph.input("x", type);
  // Every term is negative, so a maximum would show any padding with zeros.
  const Value total = graph.reduce(op, graph.map(MapOp::sub, {x, graph.constant(4, type)}), axes);
  graph.output("y", graph.map(MapOp::neg, {total}));
  return graph;
}

/// The launch itself takes this long on `server`.
constexpr int64_t kLaunch = 1500;

TEST(Packing, MovesFiltersNearDramBandwidth) {
  // 4.5 MiB are read and written, at 51.2 bytes a cycle, of which a copy on LPDDR5 reaches 78%.
  const Graph graph = convolution_graph(512, 7, 512, 3, 1);
  EXPECT_LE(estimate(graph, Chip::load("edge")).setup_cycles, 184320 / 0.78 * 1.1);
  // One core's port moves 512 bytes a cycle, or half that if it turns 128 columns.
  const Chip one_core = Chip::load("server").replace({{"core.count", "1"}});
  EXPECT_LE(estimate(graph, one_core).setup_cycles, kLaunch + 3 * 9216 * 1.5);
}

TEST(Packing, IsRightForAnyLayoutOfTheWeight) {
  for (const uint32_t seed : seeds(40)) {
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    const DType dtype = std::array{DType::fp32, DType::bf16, DType::int8}[seed % 3];
    const Shape shape = {up_to(70), up_to(70), up_to(3), up_to(5)};
    std::vector<size_t> order = {0, 1, 2, 3};
    for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random() % (i + 1)]);
    Shape stored;
    std::vector<AffineIndex> index;
    for (const size_t axis : order) {
      const int64_t step = std::array{1, 1, 1, -1, 2}[random() % 5];
      stored.push_back(shape[axis] * std::abs(step));
      index.push_back({step < 0 ? shape[axis] - 1 : 0, Shape(4)});
      index.back().steps[axis] = step;
    }
    Graph graph;
    const Value x = graph.input("x", {dtype, {up_to(5), shape[2], shape[3], shape[1]}});
    const Value weight = graph.view(graph.weight("w", {dtype, stored}), shape, index);
    graph.output("y", graph.contract("muvc,fcuv->mf", x, weight));
    EXPECT_TRUE(agrees(graph, random_chip(seed))) << "seed " << seed;
  }
}

TEST(Variants, CoresShareALongDepth) {
  // One array would load 8,192 rows of weights, one a cycle, however the results were shared.
  for (const int64_t depth : {8192, 8191}) {
    const Graph graph = layer_graph(64, depth, 64);
    EXPECT_LE(estimate(graph, Chip::load("server")).cycles(), kLaunch + 8192 * 0.8);
    EXPECT_TRUE(agrees(graph, Chip::load("server")));
  }
}

TEST(Variants, PartialSumsPassThroughDramIfTheyMust) {
  // Each of 8,191 rows of weights takes a cycle to load, on one of four cores.
  const Chip chip = Chip::load("tiny").replace({{"core.count", "4"}, {"dram.channels", "8"}});
  for (const DType dtype : {DType::bf16, DType::int8}) {
    const Graph graph = layer_graph(5, 8191, 8, dtype);
    EXPECT_LE(estimate(graph, chip).cycles(), 8191 * 0.75);
    EXPECT_TRUE(agrees(graph, chip));
  }
}

TEST(Variants, CoresShareALongReduction) {
  // One core would take 16,384 beats of 64 lanes, each of two steps.
  const Chip chip = Chip::load("edge").replace({{"dram.channels", "32"}});
  for (const int64_t length : {1 << 20, (1 << 20) + 3}) {
    const Graph graph = reduction_graph(ReduceOp::max, {DType::fp32, {length}}, {0});
    EXPECT_LE(estimate(graph, chip).cycles(), 65536 / 4.0 * 1.3);  // 4 MiB through four ports
    EXPECT_TRUE(agrees(graph, chip));
  }
  EXPECT_TRUE(agrees(reduction_graph(ReduceOp::sum, {DType::int32, {7, 3001, 9}}, {0, 1}), chip));
}

TEST(Variants, TheLanesSumProductsTooSmallForTheArrays) {
  Graph graph;
  const Value a = graph.input("a", {DType::fp32, {16, 3, 3}});
  graph.output("y",
               graph.contract("bmk,bkn->bmn", a, graph.input("b", {DType::fp32, {16, 3, 2048}})));
  const Chip chip = Chip::load("server").replace({{"core.count", "1"}});
  // The array would make 256 passes, and take 128 cycles to load the weights of each.
  EXPECT_LE(estimate(graph, chip).cycles(), 256 * 128 / 4);
  EXPECT_TRUE(agrees(graph, chip));
}

TEST(Variants, TheOperandThatFillsTheColumnsStays) {
  // With 33 columns of 32 each of 1,024 rows passes twice, for each 32 of the depth: 32,768 cycles.
  // The other way round, 33 rows pass 32 times: 16,896.
  const Chip chip = Chip::load("edge").replace({{"core.count", "1"}, {"dram.channels", "16"}});
  const Graph graph = layer_graph(1024, 512, 33);
  EXPECT_LE(estimate(graph, chip).cycles(), 32768 * 0.9);
  EXPECT_TRUE(agrees(graph, chip));
}

TEST(Variants, TapsOfDifferentRowsShareAPass) {
  // 147 terms take two passes of 112 x 112 rows, where a pass for each row of taps makes seven.
  const Chip chip = Chip::load("server").replace({{"core.count", "1"}});
  EXPECT_LE(estimate(convolution_graph(3, 224, 64, 7, 2), chip).cycles(), 4 * 112 * 112);
  EXPECT_TRUE(agrees(convolution_graph(3, 61, 20, 7, 2), chip));
  EXPECT_TRUE(agrees(convolution_graph(1, 90, 8, 5, 1, DType::fp32), chip));
}

TEST(Variants, AgreeWithTheCpuOnRandomChips) {
  for (const uint32_t seed : seeds(40)) {
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    const DType dtype = std::array{DType::fp32, DType::bf16, DType::int8}[seed % 3];
    const Chip chip = random_chip(seed);
    for (const Graph& graph :
         {layer_graph(up_to(20), up_to(2000), up_to(9), dtype),
          convolution_graph(up_to(3), 4 + up_to(20), up_to(9), 1 + up_to(4), up_to(2), dtype),
          reduction_graph(seed % 2 == 0 ? ReduceOp::sum : ReduceOp::max,
                          {DType::int32, {up_to(5000), up_to(3)}}, {0})}) {
      EXPECT_TRUE(agrees(graph, chip)) << "seed " << seed;
    }
  }
}

TEST(Rewrites, AReluInBf16TakesOneLaneStep) {
  Graph graph;
  const TensorType type{DType::fp32, {64, 64}};
  const Value rounded = graph.cast(graph.cast(graph.input("s", type), DType::bf16), DType::fp32);
  const Value relu = graph.map(MapOp::max, {rounded, graph.constant(0, type)});
  graph.output("y", graph.cast(relu, DType::bf16));
  EXPECT_EQ(estimate(graph, Chip::load("edge")).counters[arch::Counter::vector_lane_ops], 64 * 64);
}

TEST(Rewrites, ARoundingStaysUnlessTheSameOneFollows) {
  for (const DType last : {DType::bf16, DType::fp16, DType::fp32}) {
    Graph graph;
    const TensorType type{DType::fp32, {100}};
    const Value x = graph.map(MapOp::mul, {graph.input("x", type), graph.constant(1.003, type)});
    const Value rounded = graph.cast(graph.cast(x, DType::bf16), DType::fp32);
    const Value relu = graph.map(MapOp::max, {rounded, graph.constant(0, type)});
    graph.output("y", graph.cast(graph.cast(relu, last), DType::fp32));
    EXPECT_TRUE(agrees(graph, Chip::load("tiny")));
  }
}

TEST(Rewrites, SwappedHalvesFuseWithTheirUser) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {37, 24}});
  const auto slice = [&](int64_t start, int64_t length) {
    return graph.view(x, {37, length}, {{0, {1, 0}}, {start, {0, 1}}});
  };
  const Value turned = graph.concatenate({graph.map(MapOp::neg, {slice(10, 14)}), slice(0, 10)}, 1);
  graph.output("y", graph.map(MapOp::add, {turned, x}));
  EXPECT_EQ(compile(graph, Chip::load("edge")).main.kernels.size(), 1);
  EXPECT_TRUE(agrees(graph, Chip::load("edge")));
}

TEST(Layouts, AShortcutIsStoredInItsNarrowType) {
  Graph graph;
  const Value x = graph.input("x", {DType::bf16, {64, 8}});
  const auto branch = [&](const std::string& name) {
    const Value sums = graph.contract("mk,nk->mn", x, graph.weight(name, {DType::bf16, {32, 8}}));
    return graph.cast(graph.cast(sums, DType::bf16), DType::fp32);
  };
  const Value first = branch("v");
  graph.output("y", graph.map(MapOp::add, {first, branch("w")}));
  EXPECT_EQ(compile(graph, Chip::load("tiny")).workspace_bytes, 64 * 32 * 2);
  EXPECT_TRUE(agrees(graph, Chip::load("tiny")));
}

TEST(Layouts, AGroupedConvolutionKeepsItsEpilogue) {
  // Groups and their filters do not merge in the contraction, since only the groups move its input.
  Graph graph;
  const Value image = graph.input("x", {DType::bf16, {1, 64, 9, 9}});
  const Value grouped = graph.reshape(windows(graph, image, 3, 1, 1), {2, 32, 9, 9, 3, 3});
  const Value weight = graph.weight("w", {DType::bf16, {2, 32, 32, 3, 3}});
  const Value sums = graph.reshape(graph.contract("gcxyuv,gfcuv->xygf", grouped, weight), {81, 64});
  const Value bias = graph.broadcast(graph.input("b", {DType::fp32, {1, 64}}), {81, 64});
  graph.output("y", graph.map(MapOp::add, {sums, bias}));
  EXPECT_EQ(compile(graph, Chip::load("edge")).main.kernels.size(), 1);
  EXPECT_TRUE(agrees(graph, Chip::load("edge")));
}

TEST(Layouts, AResultIsWrittenAsItsReshapesWantIt) {
  // An image is cut into windows of 4 x 4, whose positions then become one axis.
  Graph graph;
  const Value rows = softmax(graph, graph.input("x", {DType::fp32, {12 * 12, 40}}));
  const Value cut = graph.permute(graph.reshape(rows, {3, 4, 3, 4, 40}), {0, 2, 1, 3, 4});
  graph.output("y", graph.reshape(graph.reshape(cut, {9, 4, 4, 40}), {9 * 16, 40}));
  EXPECT_EQ(compile(graph, Chip::load("edge")).main.kernels.size(), 1);
  EXPECT_TRUE(agrees(graph, Chip::load("edge"), 1e-5));
}

TEST(Layouts, ABufferIsTurnedForItsReaders) {
  // Three kernels each read every column of 4,096 x 4 sums, which lie four to a row as they are
  // made. That would be 3 x 16,384 single elements; turning them takes 4,096 cycles.
  Graph graph;
  const Value x = graph.input("x", {DType::bf16, {4096, 32}});
  const Value sums = graph.contract("mk,nk->mn", x, graph.weight("w", {DType::bf16, {4, 32}}));
  for (const MapOp op : {MapOp::add, MapOp::mul, MapOp::max}) {
    const auto column = [&](int64_t i) { return graph.view(sums, {4096}, {{0, {1}}, {i, {0}}}); };
    graph.output(std::string(to_string(op)),
                 graph.map(op, {graph.map(op, {column(0), column(1)}),
                                graph.map(op, {column(2), column(3)})}));
  }
  const Chip chip = Chip::load("edge").replace({{"core.count", "1"}});
  EXPECT_LE(estimate(graph, chip).cycles(), 16384 * 1.25);
  EXPECT_TRUE(agrees(graph, chip));
}

}  // namespace
}  // namespace tilery::test
