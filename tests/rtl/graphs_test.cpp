#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>

#include "compiler/end_to_end/harness.hpp"
#include "compiler/end_to_end/random_graph.hpp"
#include "rtl/chip_under_test.hpp"
#include "scratch_folder.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

TEST(Rtl, RunsCompiledGraphsAsTheSimulatorDoes) {
  const auto same_bits = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
  };
  for (const uint32_t seed : seeds(30)) {
    const Chip chip = tilery::testing::chip_under_test(1 + seed % 2);
    const Graph graph = random_graph(seed);
    SCOPED_TRACE("TILERY_SEEDS=" + std::to_string(seed) + "\n" + graph.to_text());
    const Outcome on_sim = run(graph, chip, Target::sim);
    const Outcome on_rtl = run(graph, chip, Target::rtl);
    ASSERT_TRUE(std::ranges::equal(on_rtl.outputs, on_sim.outputs, same_bits));
  }
}

TEST(Rtl, MulticastsAMatmulsOperandsAsTheSimulatorDoes) {
  const Chip chip = tilery::testing::chip_under_test(4).replace(
      {{"shared_sram.size", "0 B"}, {"network.topology", "mesh"}});
  const Graph graph = matmul_graph(15, 21, 13, DType::bf16);  // not every array takes fp32
  const ScratchFolder folder;
  const CompilerSettings pinned{.mappings = folder / "pins", .cache = false};
  const std::string chosen = Device::open(chip).compile(graph).mappings();
  for (const char* choices :
       {"cores=2x2x1 streamed.multicast=2 stationary.multicast=2 copies=3",
        "cores=1x4x1 streamed.multicast=4", "cores=4x1x1 loops=i0,i1,i2 stationary.multicast=4"}) {
    std::ofstream(pinned.mappings) << chosen.substr(0, chosen.find("\nkernel "))
                                   << "\nkernel contract_0\nmap tile=4x4x8 " << choices << "\n";
    const Outcome on_rtl = run(graph, chip, Target::rtl, pinned);
    EXPECT_THAT(on_rtl.report.kernels[0].mapping, ::testing::HasSubstr("scratchpads"));
    EXPECT_EQ(on_rtl.outputs, run(graph, chip, Target::sim, pinned).outputs) << choices;
    EXPECT_EQ(on_rtl.outputs, run(graph, chip, Target::cpu).outputs) << choices;
  }
}

}  // namespace
}  // namespace tilery::test
