#include <algorithm>

#include "compiler/end_to_end/harness.hpp"
#include "compiler/end_to_end/random_graph.hpp"
#include "rtl/chip_under_test.hpp"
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

}  // namespace
}  // namespace tilery::test
