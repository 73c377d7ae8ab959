// Tensors that fusion does without: copies that only merge axes, and broadcasts written out.
#include <gmock/gmock.h>

#include "harness.hpp"

namespace tilery::test {
namespace {

using testing::ElementsAre;

class Unstored : public testing::Test {
 protected:
  Value input(const std::string& name, const Shape& shape) {
    return graph.input(name, {DType::fp32, shape});
  }
  /// `[3, rows, columns]` with each matrix four times, as `repeat_interleave` gives it.
  Value repeated(const std::string& name, int64_t rows, int64_t columns) {
    const Value each = graph.broadcast(input(name, {3, 1, rows, columns}), {3, 4, rows, columns});
    return graph.reshape(each, {12, rows, columns});
  }

  /// Checks the values, on a chip where every intermediate would go to DRAM.
  std::vector<std::string> kernels(Value result) {
    graph.output("y", result);
    const Chip chip = Chip::load("edge").replace({{"shared_sram.size", "0"}});
    EXPECT_TRUE(agrees(graph, chip));
    std::vector<std::string> names;
    const Executable executable = compile(graph, chip);
    for (const Executable::Kernel& kernel : executable.main.kernels) {
      names.push_back(kernel.name);
      flops += kernel.flops;
    }
    return names;
  }

  Graph graph;
  int64_t flops = 0;
};

TEST_F(Unstored, BatchAxesThatLieApartAreNotCopiedTogether) {
  const auto heads = [&](const std::string& name) {
    return graph.reshape(graph.permute(input(name, {2, 9, 3, 8}), {0, 2, 1, 3}), {6, 9, 8});
  };
  EXPECT_THAT(kernels(graph.contract("bmk,bnk->bmn", heads("a"), heads("b"))),
              ElementsAre("contract_0"));
}

TEST_F(Unstored, AProductOfRepeatedMatricesIsComputedOnce) {
  const Value product = graph.contract("bmk,bkn->bmn", repeated("a", 9, 8), repeated("b", 8, 7));
  EXPECT_THAT(kernels(graph.map(MapOp::mul, {product, input("scale", {12, 9, 7})})),
              ElementsAre("contract_0", "map_1"));
  EXPECT_EQ(flops, 2 * 3 * 9 * 8 * 7);
}

TEST_F(Unstored, AScaleOfRepeatedMatricesMovesToTheSmallerOperand) {
  const Value scale = graph.broadcast(input("scale", {12, 1, 8}), {12, 20, 8});
  const Value scaled = graph.map(MapOp::mul, {repeated("a", 20, 8), scale});
  const Value product = graph.contract("bmk,bkn->bmn", scaled, input("b", {12, 8, 3}));
  EXPECT_THAT(kernels(product), ElementsAre("map_0", "contract_1"));
  EXPECT_LT(compile(graph, Chip::load("tiny")).workspace_bytes, 12 * 20 * 8 * 4);
}

TEST_F(Unstored, ACopyThatIsNeededAfterAllIsMadeWhileItIsSmall) {
  const Value wide = graph.broadcast(repeated("a", 1, 8), {12, 50, 8});
  const Value sum = graph.map(MapOp::add, {wide, input("b", {12, 50, 8})});
  EXPECT_THAT(kernels(graph.reduce(ReduceOp::sum, sum, {0})), ElementsAre("copy_0", "reduce_1"));
  EXPECT_LT(compile(graph, Chip::load("tiny")).workspace_bytes, 12 * 50 * 8 * 4);
}

TEST_F(Unstored, AnOuterProductIsMadeAgainForEachUser) {
  const Value outer = graph.map(MapOp::mul, {graph.broadcast(input("a", {20, 1}), {20, 30}),
                                             graph.broadcast(input("b", {30}), {20, 30})});
  graph.output("columns", graph.reduce(ReduceOp::max, outer, {0}));
  EXPECT_THAT(kernels(graph.reduce(ReduceOp::max, outer, {1})),
              ElementsAre("reduce_0", "reduce_1"));
}

TEST_F(Unstored, TotalsAreStoredBeforeTheyAreSpread) {
  const Value totals = graph.reduce(ReduceOp::sum, input("a", {30, 8, 8}), {2});
  const Value spread = graph.broadcast(graph.reshape(totals, {30, 8, 1}), {30, 8, 8});
  const Value places = graph.cast(graph.iota(2, {DType::int32, {30, 8, 8}}), DType::fp32);
  const Value larger = graph.map(MapOp::max, {spread, places});
  EXPECT_THAT(kernels(graph.reduce(ReduceOp::sum, larger, {1})),
              ElementsAre("reduce_0", "reduce_1"));
  EXPECT_LT(compile(graph, Chip::load("tiny")).workspace_bytes, 30 * 8 * 8 * 4);
}

TEST_F(Unstored, PaddedChunksAreStillMultipliedByTheArrays) {
  const auto chunks = [&](const std::string& name) {
    const Value padded = graph.view(input(name, {30, 3, 8}), {3, 32, 8},
                                    {{0, {0, 1, 0}}, {0, {1, 0, 0}}, {0, {0, 0, 1}}});
    return graph.reshape(padded, {12, 8, 8});
  };
  EXPECT_THAT(kernels(graph.contract("bmk,bnk->bmn", chunks("a"), chunks("b"))),
              ElementsAre("copy_0", "contract_1"));
}

TEST_F(Unstored, LanesThatMakeAMatrixMultiplyItByAVector) {
  const Value matrices = graph.cast(input("a", {12, 9, 8}), DType::bf16);
  const Value vectors = graph.cast(repeated("b", 8, 1), DType::bf16);
  EXPECT_THAT(kernels(graph.contract("bmk,bkn->bmn", matrices, vectors)),
              ElementsAre("map_0", "reduce_1"));
  EXPECT_EQ(flops, 2 * 12 * 9 * 8);
}

}  // namespace
}  // namespace tilery::test
