// Barriers stand only where a kernel depends on other cores' work.
#include <algorithm>
#include <string>

#include "harness.hpp"

namespace tilery::test {
namespace {

/// Each ends with core 0 signalling all the cores.
int64_t barriers(const Graph& graph, const Chip& chip) {
  const std::string code =
      arch::disassemble(Device::open(chip).compile(graph).executable().main.cores[0]);
  int64_t count = 0;
  for (size_t at = 0; (at = code.find("scope=all", at)) != std::string::npos; ++at) ++count;
  return count;
}

Chip four_cores() { return Chip::load("tiny").replace({{"core.count", "4"}}); }

TEST(Ordering, IndependentKernelsShareOneBarrierAndTheReportDividesTheirTime) {
  Graph graph;
  for (const char* name : {"a", "b", "c"}) {
    graph.output(std::string("not ") + name,
                 graph.map(MapOp::neg, {graph.input(name, {DType::fp32, {1 << 16}})}));
  }
  EXPECT_EQ(barriers(graph, four_cores()), 1);
  EXPECT_TRUE(agrees(graph, four_cores()));
  const Report report = estimate(graph, four_cores());
  ASSERT_EQ(report.kernels.size(), 3);
  int64_t cycles = 0;
  for (const Report::Kernel& kernel : report.kernels) {
    cycles += kernel.cycles();
    EXPECT_NEAR(kernel.cycles(), report.cycles() / 3.0, 0.1 * report.cycles() / 3);
    EXPECT_NEAR(kernel.counters[arch::Counter::dram_write_bytes], 4 << 16, 0.1 * (4 << 16));
  }
  EXPECT_EQ(cycles, report.cycles());
}

TEST(Ordering, AKernelWaitsForWhatOtherCoresWrote) {
  Graph graph;
  const Value y = graph.map(MapOp::neg, {graph.input("x", {DType::fp32, {256, 256}})});
  graph.output("y", y);
  graph.output("z", graph.map(MapOp::sub, {y, graph.permute(y, {1, 0})}));
  EXPECT_GE(barriers(graph, four_cores()), 2);
  EXPECT_TRUE(agrees(graph, four_cores()));
}

TEST(Ordering, KernelsThatPassResidentBuffersNeedNoBarrier) {
  Graph graph;
  Value x = graph.input("x", {DType::fp32, {2048, 8}});
  for (const char* name : {"u", "v", "w"}) {
    x = graph.contract("mk,nk->mn", x, graph.weight(name, {DType::fp32, {8, 8}}));
  }
  graph.output("y", x);
  EXPECT_EQ(barriers(graph, four_cores()), 1);
  EXPECT_TRUE(agrees(graph, four_cores()));
}

}  // namespace
}  // namespace tilery::test
