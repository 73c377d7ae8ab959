// Chips with many cores and no shared SRAM.
#include <gmock/gmock.h>

#include <fstream>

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
