// Chips with many cores and no shared SRAM.
#include <gmock/gmock.h>

#include <fstream>
#include <regex>
#include <set>

#include "harness.hpp"
#include "scratch_folder.hpp"

namespace tilery::test {
namespace {

using arch::Counter;

/// Holds a bf16 matmul to a share of its roofline, and its DRAM traffic to 1.5 times its tensors.
void expect_near_roofline(const Chip& chip, double share, int64_t m, int64_t k, int64_t n) {
  Graph graph;
  const Value product = graph.contract("mk,kn->mn", graph.input("a", {DType::bf16, {m, k}}),
                                       graph.weight("b", {DType::bf16, {k, n}}));
  graph.output("y", graph.cast(product, DType::bf16));
  const Report report = estimate(graph, chip);
  const arch::ChipSpec& spec = chip.spec();
  const auto bytes = static_cast<double>(2 * (m * k + k * n + m * n));
  const double seconds =
      std::max(2.0 * m * k * n / spec.peak_flops(arch::Type::bf16), bytes / spec.dram_bandwidth());
  SCOPED_TRACE(report.kernels[0].mapping);
  EXPECT_GE(seconds * spec.clock / report.cycles(), share);
  EXPECT_LE(report.counters[Counter::dram_read_bytes] + report.counters[Counter::dram_write_bytes],
            1.5 * bytes);
}

TEST(Mesh, ALargeMatmulNearsItsRooflineAndReadsItsOperandsAboutOnce) {
  expect_near_roofline(Chip::load("mesh"), 0.7, 2048, 4096, 4096);
}

TEST(Mesh, SoDoesOneThatDramBounds) {
  const Chip chip = Chip::load("mesh").replace({{"core.count", "140"},
                                                {"clock", "1.35 GHz"},
                                                {"core.matrix.count", "2"},
                                                {"core.accumulators.size", "256 KiB"},
                                                {"dram.channel_bandwidth", "32 GB/s"}});
  expect_near_roofline(chip, 0.7, 2048, 4096, 4096);
}

TEST(Mesh, SoDoesAMatrixVectorProduct) {
  expect_near_roofline(Chip::load("mesh"), 0.7, 1, 4096, 14336);
}

TEST(Mesh, SharersLieAlongRowsAndColumns) {
  // The first axis is split in two, but the four cores that share its tiles make a row.
  const Chip chip = Chip::load("tiny").replace(
      {{"core.count", "10"}, {"network.topology", "mesh"}, {"network.columns", "5"}});
  const Graph graph = matmul_graph(32, 64, 64);
  const ScratchFolder folder;
  const CompilerSettings pinned{.mappings = folder / "pins"};
  const std::string chosen = Device::open(chip).compile(graph).mappings();
  std::ofstream(pinned.mappings) << chosen.substr(0, chosen.find("\nkernel "))
                                 << "\nkernel contract_0\nmap tile=16x16x32 cores=2x4x1 "
                                    "streamed.multicast=4 stationary.multicast=2\n";
  const std::string code = Device::open(chip, Target::sim, {.compiler = pinned})
                               .compile(graph)
                               .executable()
                               .disassemble();
  EXPECT_THAT(code, testing::HasSubstr("core=5 last_core=8\n"));
  EXPECT_THAT(code, testing::HasSubstr("core=3 last_core=8 core_stride=5\n"));
  EXPECT_TRUE(agrees(graph, chip, 0, pinned));
}

/// Equal layers, each of two products that may become a chain. Clamps keep the sums small.
Graph mlps(int layers, int64_t rows, int64_t width, DType stored) {
  Graph graph;
  Value x = graph.input("x", {DType::fp32, {rows, width}});
  for (int i = 0; i < layers; ++i) {
    const auto times = [&](Value a, const char* name, int64_t columns) {
      const Value weight =
          graph.weight(name + std::to_string(i), {stored, {graph.type(a).shape[1], columns}});
      const Value sums = graph.contract("mk,kn->mn", a, graph.cast(weight, DType::fp32));
      const auto constant = [&](double value) { return graph.constant(value, graph.type(sums)); };
      return graph.map(MapOp::min, {graph.map(MapOp::max, {sums, constant(-1)}), constant(2)});
    };
    x = times(times(x, "up", 2 * width + 3), "down", width);
  }
  graph.output("y", x);
  return graph;
}

TEST(Mesh, MulticastIsRightInChainsRepeatedLayersAndShardedProducts) {
  std::set<std::pair<std::string, int64_t>> kinds;
  for (const char* cores : {"7", "12"}) {
    const Chip chip = Chip::load("tiny").replace({{"core.count", cores},
                                                  {"core.scratchpad.size", "8 KiB"},
                                                  {"dram.channel_bandwidth", "1 GB/s"},
                                                  {"network.topology", "mesh"},
                                                  {"links.count", "2"}});
    for (const Graph& graph : {mlps(1, 336, 20, DType::fp32), mlps(12, 37, 24, DType::fp32),
                               mlps(2, 50, 64, DType::int8), mlps(2, 4, 96, DType::bf16)}) {
      for (const int64_t chips : {1, 2}) {
        for (const Report::Kernel& kernel : estimate(graph, chip, chips).kernels) {
          if (std::regex_search(kernel.mapping, std::regex("to [0-9]+ scratchpads")))
            kinds.emplace(kernel.name.substr(0, kernel.name.find('_')), chips);
        }
        EXPECT_TRUE(agrees(graph, chip, 0, {}, chips)) << cores << " cores, " << chips << " chips";
      }
    }
  }
  using testing::Pair;
  EXPECT_THAT(kinds,
              testing::IsSupersetOf({Pair("chain", 1), Pair("contract", 1), Pair("contract", 2)}));
}

TEST(Mesh, AHandWrittenKernelMayMulticast) {
  // Core 0 reads the row once, and every core writes it out.
  constexpr const char* kRepeat = R"(
loop count=core==0
  load signal=s8 global=arg0 size=8 global_stride=1 local_stride=1
  store wait=s8 global=peer_scratchpad size=8 global_stride=1 local_stride=1 last_core=cores-1
  sync signal=s9 engine=store scope=group last_core=cores-1
end
store wait=s9 global=result+32*core size=8 global_stride=1 local_stride=1
)";
  Graph graph;
  const Value row = graph.input("x", {DType::fp32, {8}});
  graph.output("rows", graph.custom({"repeat", kRepeat}, {row}, {DType::fp32, {96, 8}}));
  graph.output("expected", graph.view(row, {96, 8}, {{0, {0, 1}}}));
  const Outcome outcome = run(graph, Chip::load("mesh"));
  EXPECT_EQ(outcome.outputs[0], outcome.outputs[1]);
}

TEST(Mesh, EveryPresetCanHaveOne) {
  for (const std::string& preset : Chip::presets()) {
    const Chip chip = Chip::load(preset).replace({{"network.topology", "mesh"}});
    const Graph graph = matmul_graph(96, 80, 200);
    EXPECT_TRUE(agrees(graph, chip)) << preset;
    EXPECT_GT(estimate(graph, chip).counters[Counter::network_hop_bytes], 0) << preset;
  }
}

}  // namespace
}  // namespace tilery::test
