#include <gmock/gmock.h>

#include <limits>

#include "harness.hpp"

namespace tilery::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> kernels(const Executable::Code& code) {
  std::vector<std::string> names;
  names.reserve(code.kernels.size());
  for (const Executable::Kernel& kernel : code.kernels) names.push_back(kernel.name);
  return names;
}

class Fusion : public testing::Test {
 protected:
  Value input(const std::string& name, const Shape& shape) {
    return graph.input(name, {DType::fp32, shape});
  }
  Value weight(const std::string& name, const Shape& shape) {
    return graph.weight(name, {DType::fp32, shape});
  }
  Value relu(Value x) { return graph.map(MapOp::max, {x, graph.constant(0, graph.type(x))}); }

  /// Checks the values on every preset, and compiles for `edge`.
  Executable finish(Value result, double tolerance = 0) {
    graph.output("y", result);
    for (const std::string& name : Chip::presets()) {
      EXPECT_TRUE(agrees(graph, Chip::load(name), tolerance)) << name;
    }
    return compile(graph, Chip::load("edge"));
  }

  Graph graph;
};

TEST_F(Fusion, AnEpilogueJoinsItsContractionThroughAReshape) {
  const Value product = graph.contract("mk,nk->mn", input("x", {38, 50}), weight("w", {70, 50}));
  const Value rows = graph.reshape(product, {2, 19, 70});
  const Value biased =
      graph.map(MapOp::add, {rows, graph.broadcast(weight("b", {70}), {2, 19, 70})});
  const Executable executable =
      finish(relu(graph.map(MapOp::add, {biased, input("r", {2, 19, 70})})));
  EXPECT_THAT(kernels(executable.main), ElementsAre("contract_0"));
  EXPECT_EQ(executable.main.kernels[0].flops, 2 * 38 * 50 * 70);
}

TEST_F(Fusion, SoftmaxIsOneKernel) {
  EXPECT_THAT(kernels(finish(softmax(graph, input("x", {37, 211})), 1e-5).main),
              ElementsAre("reduce_0"));
}

TEST_F(Fusion, ARowLongerThanTheScratchpadIsReducedInTiles) {
  const Executable executable = finish(softmax(graph, input("x", {2, 300001})), 1e-4);
  EXPECT_THAT(kernels(executable.main), ElementsAre("reduce_0", "reduce_1", "map_2"));
}

TEST_F(Fusion, ConvolutionsAndPoolingNeedNoCopies) {
  const auto convolve = [&](Value x, Value w) {
    return relu(graph.contract("nchwij,ocij->nohw", windows(graph, x, 3, 1, 1), w));
  };
  const Value first = convolve(input("x", {2, 3, 21, 19}), weight("a", {20, 3, 3, 3}));
  const Value pooled = graph.reduce(
      ReduceOp::max, windows(graph, first, 3, 2, 1, -std::numeric_limits<double>::infinity()),
      {4, 5});
  const Executable executable = finish(convolve(pooled, weight("b", {33, 20, 3, 3})));
  EXPECT_THAT(kernels(executable.main), ElementsAre("contract_0", "reduce_1", "contract_2"));
}

TEST_F(Fusion, ADepthwiseConvolutionRunsOnTheVectorEngineAndCountsItsFlops) {
  const Value x = windows(graph, input("x", {1, 32, 15, 15}), 3, 2, 1);
  const Executable executable =
      finish(graph.contract("nchwij,cij->nchw", x, weight("w", {32, 3, 3})));
  EXPECT_THAT(kernels(executable.main), ElementsAre("reduce_0"));
  EXPECT_EQ(executable.main.kernels[0].flops, 2 * 32 * 8 * 8 * 9);
}

TEST_F(Fusion, WorkOnWeightsAloneGoesToTheSetUpProgram) {
  const Value scale = graph.map(MapOp::mul, {weight("a", {40}), weight("b", {40})});
  const Executable executable =
      finish(graph.map(MapOp::mul, {input("x", {9, 40}), graph.broadcast(scale, {9, 40})}));
  EXPECT_THAT(kernels(executable.setup), ElementsAre("map_0"));
  EXPECT_THAT(kernels(executable.main), ElementsAre("map_0"));
  EXPECT_EQ(executable.prepared_bytes, 256);
}

TEST_F(Fusion, AContractionIsNeverComputedTwice) {
  // Both branches seem to meet in one kernel, but a reduction cannot share it with a contraction.
  const Value product = graph.contract("mk,nk->mn", input("x", {8, 16}), weight("w", {24, 16}));
  const Value total = graph.reduce(ReduceOp::sum, graph.map(MapOp::abs, {product}), {1});
  const Executable executable = finish(
      graph.map(MapOp::add, {product, graph.broadcast(graph.reshape(total, {8, 1}), {8, 24})}));
  EXPECT_THAT(kernels(executable.main), ElementsAre("contract_0", "reduce_1"));
}

TEST_F(Fusion, ALongExpressionOfManyInputsIsCutUp) {
  Value sum = input("x", {5, 33});
  for (int i = 0; i < 40; ++i) {
    sum = graph.map(MapOp::add, {graph.map(MapOp::sin, {sum}), input(std::to_string(i), {5, 33})});
  }
  EXPECT_LE(finish(sum, 1e-4).main.kernels.size(), 8);
  // Too long for this core's instruction buffer, so it is taken apart.
  EXPECT_TRUE(agrees(graph,
                     Chip::load("tiny").replace(
                         {{"core.instruction_buffer", "4 KiB"}, {"core.scratchpad.size", "4 KiB"}}),
                     1e-4));
}

TEST_F(Fusion, ASharedValueIsTheSameInEveryKernel) {
  // The row is too long to fuse, so its maximum is stored as bf16 and the thirds are made twice.
  const TensorType type{DType::bf16, {1, 50000}};
  const Value ones = graph.map(MapOp::min, {graph.input("x", type), graph.constant(1, type)});
  const Value thirds = graph.map(MapOp::div, {ones, graph.constant(3, type)});
  const Value most = graph.broadcast(graph.reduce(ReduceOp::max, thirds, {1}), type.shape);
  const Value is_most = graph.cast(graph.map(MapOp::eq, {thirds, most}), DType::int32);
  finish(graph.reduce(ReduceOp::max, is_most, {1}));
  EXPECT_THAT(run(graph, Chip::load("edge")).outputs[0], ElementsAre(1));
}

TEST_F(Fusion, ASharedProductIsNotFusedIntoOneOfItsSums) {
  // p - p is 0 only if both sides round p = 3 * 0.1 alike.
  const Value x = input("x", {4, 6});
  const Value product = graph.map(MapOp::mul, {x, graph.constant(0.1, graph.type(x))});
  const Value negated = graph.reshape(graph.map(MapOp::neg, {product}), {24});
  finish(graph.map(MapOp::add, {graph.reshape(product, {24}), negated}));
  EXPECT_THAT(run(graph, Chip::load("edge")).outputs[0], testing::Each(0));
}

TEST_F(Fusion, ALongSumOfABroadcastIsTiledLikeAnyOther) {
  const Value tenths = graph.constant(0.1, {DType::fp32, {1 << 22}});
  graph.output("y", graph.reduce(ReduceOp::sum, tenths, {0}));
  EXPECT_NEAR(run(graph, Chip::load("tiny")).outputs[0][0], 419430.4, 42);
  // Past the width of an instruction's sizes.
  graph.output("z", graph.reduce(ReduceOp::sum, graph.constant(1, {DType::fp32, {1 << 28}}), {0}));
  EXPECT_GT(estimate(graph, Chip::load("server")).cycles(), (1 << 28) / 1024);
}

TEST_F(Fusion, ABroadcastIndexGathersTheSameRow) {
  const Value index =
      graph.broadcast(graph.cast(graph.input("i", {DType::boolean, {}}), DType::int32), {7});
  EXPECT_THAT(kernels(finish(graph.gather(input("x", {2, 5}), index)).main),
              testing::Contains("gather_1"));
}

TEST(WidenedOperands, AreMultipliedAtTheSpeedOfTheirOwnType) {
  const auto widened = [](int64_t size) {
    Graph graph;
    const Value x = graph.cast(graph.input("x", {DType::bf16, {size, size}}), DType::fp32);
    graph.output("y", graph.contract("mk,kn->mn", x, graph.permute(x, {1, 0})));
    return graph;
  };
  const Chip chip = Chip::load("server");
  EXPECT_TRUE(agrees(widened(9), chip));
  // Eight arrays of 128 by 128 take four cycles for a row of fp32.
  EXPECT_LT(estimate(widened(2048), chip).cycles(), 2 * (2048 / 128) * (2048 / 128) * 2048 / 8);
}

TEST(Concatenations, LargeOnesThatAreOnlySlicedOrJoinedAgainAreNotCopied) {
  Graph graph;
  const TensorType type{DType::fp32, {64, 16}};
  const Value a = graph.input("a", type);
  const Value b = graph.input("b", type);
  const Value sliced = graph.concatenate(std::vector{a, b}, 1);
  const Value part = graph.view(sliced, {64, 8}, {{0, {1, 0}}, {20, {0, 1}}});
  const Value inner = graph.concatenate(std::vector{part, a}, 1);
  graph.output("y", graph.map(MapOp::neg, {graph.concatenate(std::vector{b, inner}, 1)}));
  const Chip chip = Chip::load("tiny");
  EXPECT_TRUE(agrees(graph, chip));
  EXPECT_EQ(estimate(graph, chip).kernels.size(), 4);  // three parts, and the negation
}

}  // namespace
}  // namespace tilery::test
