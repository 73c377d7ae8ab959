#include "compiler/end_to_end/harness.hpp"
#include "rtl/chip_under_test.hpp"

namespace tilery::test {
namespace {

TEST(Rtl, MultipliesGroupsThatGetNoRowOrAllOfThem) {
  // The first few groups have `before` rows between them, and the next has all the rest.
  for (const auto& [empty, before] : {std::pair(2, 0), {1, 5}}) {
    Graph graph;
    const TensorType each{DType::int32, {4}};
    const Value is_early = graph.map(MapOp::lt, {graph.iota(0, each), graph.constant(empty, each)});
    const Value ends = graph.map(
        MapOp::select, {is_early, graph.constant(before, each), graph.constant(40, each)});
    const Value x = graph.input("x", {DType::bf16, {40, 9}});
    graph.output("y", graph.ragged_contract(x, graph.weight("w", {DType::bf16, {4, 9, 7}}), ends));
    const Chip chip = tilery::testing::chip_under_test(2);
    const Outcome on_rtl = run(graph, chip, Target::rtl);
    EXPECT_EQ(on_rtl.outputs, run(graph, chip, Target::sim).outputs);
    EXPECT_EQ(on_rtl.outputs, run(graph, chip, Target::cpu).outputs);
  }
}

}  // namespace
}  // namespace tilery::test
