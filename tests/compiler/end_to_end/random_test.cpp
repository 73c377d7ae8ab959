#include <set>

#include "chip/keys.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "random_graph.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

TEST(RandomGraphs, AgreeWithTheCpuOnRandomChips) {
  for (const uint32_t seed : many_seeds(1000)) {
    EXPECT_TRUE(agrees(random_graph(seed), random_chip(seed))) << "seed " << seed;
  }
}

TEST(RandomGraphs, AgreeWithTheCpuWithoutDram) {
  for (const uint32_t seed : many_seeds(60)) {
    const int64_t chips = seed % 4 == 0 ? 2 : 1;
    const Chip chip = random_chip(seed).replace(
        {{"dram.channels", "0"}, {"shared_sram.size", "16 MiB"}, {"links.count", "2"}});
    EXPECT_TRUE(agrees(random_graph(seed, chips), chip, 0, {}, chips)) << "seed " << seed;
  }
}

TEST(RandomGraphs, AgreeWithTheCpuOnAnyChip) {
  for (const uint32_t seed : many_seeds(40)) {
    Chip chip = any_chip(seed);
    // Every core has code of its own, and for hundreds of them the least DRAM has no room.
    if (!chip.spec().has_dram()) {
      chip = chip.replace({{"shared_sram.size", "16 MiB"}});
    } else if (chip.spec().dram.capacity / chip.spec().core.count < 8192) {
      chip = chip.replace({{"dram.capacity", "16 MiB"}});
    }
    EXPECT_TRUE(agrees(random_graph(seed), chip)) << "seed " << seed << "\n" << chip.to_toml();
  }
}

TEST(RandomGraphs, TakeTheCyclesOfARunWithoutValuesUnlessIndicesAreDrawn) {
  int64_t steered = 0;
  const std::vector<uint32_t> all = many_seeds(150);
  for (const uint32_t seed : all) {
    const int64_t chips = seed % 5 == 0 ? 2 : 1;
    const Graph graph = random_graph(seed, chips);
    const Chip chip = random_chip(seed).replace({{"links.count", "2"}});
    const Report given = steered_estimate(graph, chip, chips);
    if (given.unseen_work) continue;
    if (given.counters[arch::Counter::drawn_indices] > 0) continue;
    const Report real = run(graph, chip, Target::sim, {}, chips).report;
    EXPECT_EQ(given.kernels, real.kernels) << "seed " << seed;
    EXPECT_EQ(given.tensor_bytes, real.tensor_bytes) << "seed " << seed;
    steered += estimate(graph, chip, chips).counters[arch::Counter::drawn_indices] > 0 ? 1 : 0;
  }
  EXPECT_GT(steered, std::ssize(all) / 15);
}

TEST(AnyChip, ReachesBothEndsOfEveryKey) {
  std::set<std::pair<std::string_view, std::string>> unseen;
  for (const arch::Key& key : arch::chip_keys()) {
    for (const std::string& word : key.words) unseen.emplace(key.name, word);
    if (key.most == 0) continue;
    for (const double end : {key.least, key.most}) {
      unseen.emplace(key.name, arch::format_quantity(end, key.unit));
    }
  }
  for (uint32_t seed = 0; seed < 500 && !unseen.empty(); ++seed) {
    const Chip chip = any_chip(seed);
    for (const arch::Key& key : arch::chip_keys()) unseen.erase({key.name, key.get(chip.spec())});
  }
  EXPECT_TRUE(unseen.empty()) << testing::PrintToString(unseen);
}

}  // namespace
}  // namespace tilery::test
