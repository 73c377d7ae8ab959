#include "compiler/end_to_end/harness.hpp"
#include "rtl/chip_under_test.hpp"

namespace tilery::test {
namespace {

TEST(Rtl, RunsLoopsWhoseCountsAndFlagsAreInMemory) {
  const TensorType scalar{DType::int32, {}};
  const TensorType state{DType::int32, {2, 5}};
  Graph body;
  const Value old = body.input("state", state);
  const Value next = body.contract("mk,kn->mn", old, body.input("w", {DType::int32, {5, 5}}));
  body.update(old, next);
  body.output("states", next);
  body.output("more", body.map(MapOp::lt, {body.input("index", scalar), body.constant(2, scalar)}));

  // The flag stops the last after three iterations.
  for (const int count : {0, 2, 5}) {
    Graph graph;
    const std::vector<Value> operands = {graph.input("x", state),
                                         graph.weight("w", {DType::int32, {6, 5, 5}}),
                                         graph.iota(0, {DType::int32, {6}})};
    const std::vector<Value> results = graph.loop(
        body, operands, {.limit = 6, .count = graph.constant(count, scalar), .flag = "more"});
    graph.output("last", results[0]);
    graph.output("all", results[1]);
    const Chip chip = tilery::testing::chip_under_test(2);
    const Outcome on_rtl = run(graph, chip, Target::rtl);
    EXPECT_EQ(on_rtl.outputs, run(graph, chip, Target::sim).outputs);
    EXPECT_EQ(on_rtl.outputs, run(graph, chip, Target::cpu).outputs);
    EXPECT_EQ(on_rtl.report.flops(), std::min(count, 3) * 2 * 2 * 5 * 5);
  }
}

}  // namespace
}  // namespace tilery::test
