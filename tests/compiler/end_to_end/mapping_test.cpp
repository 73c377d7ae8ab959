#include <fstream>

#include "fails_with.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "random_graph.hpp"
#include "scratch_folder.hpp"

namespace tilery::test {
namespace {

using arch::Counter;

double cycles(const Graph& graph, const Chip& chip) {
  return static_cast<double>(estimate(graph, chip).cycles());
}

Graph chain_of_layers(int layers, int64_t rows) {
  Graph graph;
  Value x = graph.input("x", {DType::fp32, {rows, 64}});
  const Value w = graph.weight("w", {DType::fp32, {64, 64}});
  for (int i = 0; i < layers; ++i) x = graph.contract("mk,nk->mn", x, w);
  graph.output("y", x);
  return graph;
}

TEST(Mapping, RaggedMatmulsLargerThanTheChipAreRight) {
  for (const DType dtype : {DType::fp32, DType::bf16, DType::fp16, DType::int8}) {
    EXPECT_TRUE(agrees(matmul_graph(131, 517, 203, dtype), Chip::load("tiny")));
  }
  EXPECT_TRUE(agrees(matmul_graph(3, 70001, 5), Chip::load("tiny")));
  EXPECT_TRUE(agrees(matmul_graph(517, 1031, 771), Chip::load("edge")));
}

TEST(Mapping, ALargeMatmulKeepsEveryArrayBusyByOverlappingItsLoads) {
  // 2048^3 fp32 multiply-adds at 4 x 32 x 32 / 4 a cycle.
  const Report report = estimate(matmul_graph(2048, 2048, 2048), Chip::load("edge"));
  EXPECT_GE(report.cycles(), 8388608);
  EXPECT_LE(report.cycles(), 8388608 * 1.05);
  EXPECT_EQ(report.kernels[0].cores, 4);
  EXPECT_EQ(report.bound(report.kernels[0]), "matrix");
}

TEST(Mapping, HalvingDramChannelsSlowsAMatrixVectorProductButNotAMatmul) {
  const Chip full = Chip::load("edge");
  const Chip half = full.replace({{"dram.channels", "2"}});
  const Graph vector = matmul_graph(1, 4096, 4096, DType::bf16);
  // 32 MiB of weights at 51.2 bytes a cycle.
  EXPECT_GE(cycles(vector, full), 655360);
  EXPECT_LE(cycles(vector, full), 655360 * 1.15);
  EXPECT_NEAR(cycles(vector, half) / cycles(vector, full), 2.0, 0.1);
  const Graph square = matmul_graph(4096, 4096, 4096);
  EXPECT_NEAR(cycles(square, half) / cycles(square, full), 1.0, 0.05);
}

TEST(Mapping, AnOperandThatEveryCoreNeedsGoesThroughSharedSram) {
  // In bf16 the arrays take 2048^3 / 4096 cycles. From DRAM alone, tiles that fit the accumulators
  // would take twice as long.
  const Report report = estimate(matmul_graph(2048, 2048, 2048, DType::bf16), Chip::load("edge"));
  EXPECT_THAT(report.kernels[0].mapping, testing::HasSubstr("multicast to"));
  EXPECT_LE(report.cycles(), 2097152 * 1.05);
}

TEST(Mapping, RaggedSharedTilesAreRight) {
  const Chip chip = Chip::load("tiny").replace({{"core.count", "3"},
                                                {"shared_sram.size", "32 KiB"},
                                                {"dram.channel_bandwidth", "500 MB/s"}});
  const Graph graph = matmul_graph(403, 131, 211);
  const ScratchFolder folder;
  const CompilerSettings pinned{.mappings = folder / "pins"};
  const std::string chosen = Device::open(chip).compile(graph).mappings();
  std::ofstream(pinned.mappings)
      << chosen.substr(0, chosen.find("\nkernel "))
      << "\nkernel contract_0\nmap tile=10x18x48 cores=1x3x1 streamed.share=3\n";
  EXPECT_THAT(run(graph, chip, Target::sim, pinned).report.kernels[0].mapping,
              testing::HasSubstr("multicast to 3"));
  EXPECT_TRUE(agrees(graph, chip, 0, pinned));
  EXPECT_TRUE(agrees(graph, chip));
}

TEST(Mapping, AScatteredReadIsSlowerThanASequentialOne) {
  const auto read = [](int64_t pitch) {
    constexpr int64_t kRows =
        65536;  // enough to hide the launch; as weights, they are not transferred
    Graph graph;
    const Value table = graph.weight("table", {DType::fp32, {kRows, pitch}});
    const Value rows = graph.view(table, {kRows, 8}, {{0, {1, 0}}, {0, {0, 1}}});
    const Value scale = graph.broadcast(graph.input("scale", {DType::fp32, {}}), {kRows, 8});
    graph.output("y", graph.reduce(ReduceOp::sum, graph.map(MapOp::mul, {rows, scale}), {1}));
    return cycles(graph, Chip::load("edge"));
  };
  EXPECT_GT(read(4104), 1.5 * read(8));
}

TEST(Mapping, SpreadsOverHundredsOfCores) {
  const Chip chip = Chip::load("tiny").replace({{"core.count", "512"}, {"dram.channels", "64"}});
  EXPECT_TRUE(agrees(chain_of_layers(2, 2000), chip));
  EXPECT_GT(estimate(matmul_graph(2048, 64, 512), chip).kernels[0].cores, 256);
}

TEST(Mapping, CodeDoesNotGrowWithTheTensors) {
  const auto words = [](int64_t side) {
    return compile(matmul_graph(side, side, side), Chip::load("tiny")).main.cores[0].size();
  };
  EXPECT_LT(words(256), 300);
  EXPECT_LT(words(4099), 300);
}

TEST(Mapping, LayersReuseTheSameMemory) {
  // Two activations are alive at a time, and one packed copy of the shared weight serves all.
  const Executable executable = compile(chain_of_layers(12, 1024), Chip::load("tiny"));
  EXPECT_EQ(executable.workspace_bytes, 2 * 1024 * 64 * 4);
  EXPECT_LE(executable.setup.kernels.size(), 3);
}

TEST(Mapping, ActivationsStayInSharedSramWhenTheyFit) {
  const Report report = estimate(chain_of_layers(4, 1024), Chip::load("edge"));
  EXPECT_EQ(report.counters[Counter::dram_write_bytes], 1024 * 64 * 4);
}

TEST(Mapping, WeightsAreLeftUnpackedWhenDramIsTight) {
  const Graph graph = matmul_graph(4, 512, 384);  // 768 KiB of weights
  const Chip chip = Chip::load("edge").replace({{"dram.capacity", "1 MiB"}});
  EXPECT_EQ(compile(graph, chip).prepared_bytes, 0);
  EXPECT_TRUE(agrees(graph, chip));
}

TEST(Mapping, TimingOnlyGivesTheSameCycles) {
  int compared = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const Graph graph = random_graph(seed);
    const Report timed = estimate(graph, random_chip(seed));
    if (timed.counters[arch::Counter::drawn_indices] > 0 || !timed.complete()) continue;
    ++compared;
    EXPECT_EQ(timed.counters, run(graph, random_chip(seed)).report.counters) << "seed " << seed;
  }
  EXPECT_GT(compared, 40);
}

TEST(Compile, IsDeterministic) {
  const Graph graph = chain_of_layers(3, 100);
  EXPECT_EQ(compile(graph, Chip::load("server")), compile(graph, Chip::load("server")));
  EXPECT_EQ(run(graph, Chip::load("edge")).report.counters,
            run(graph, Chip::load("edge")).report.counters);
}

TEST(Compile, SaysHowMuchDramIsMissing) {
  // The weights alone are 2^32 bytes.
  EXPECT_FAILS(compile(matmul_graph(1, 32768, 32768), Chip::load("tiny")), "needs 4295",
               "1073741824 bytes");
}

TEST(Compile, RefusesAnInt64ConstantThatTheChipCannotHold) {
  Graph graph;
  graph.output("y", graph.constant(0x1p40, {DType::int64, {2}}));
  EXPECT_FAILS(compile(graph, Chip::load("tiny")), "1099511627776", "32 bits");
}

TEST(Compile, RefusesPositionsThatWouldWrap) {
  Graph counting;
  const Value positions = counting.iota(0, {DType::int64, {int64_t{1} << 32}});
  counting.output("y", counting.reduce(ReduceOp::max, positions, {0}));
  EXPECT_FAILS(compile(counting, Chip::load("tiny")), "4294967296", "32 bits");

  Graph padding;
  const Value x = padding.input("x", {DType::fp32, {2, 1 << 20}});
  padding.output("y", padding.view(x, {2}, {{0, {int64_t{1} << 34}}, {0, {0}}}));
  EXPECT_FAILS(compile(padding, Chip::load("tiny")), "outside its source");
}

TEST(Compile, StopsWhenAsked) {
  const Progress refuse = [](std::string_view, int64_t, int64_t) { return false; };
  EXPECT_THROW(compile(matmul_graph(8, 8, 8), Chip::load("tiny"), {refuse}), Cancelled);
}

}  // namespace
}  // namespace tilery::test
