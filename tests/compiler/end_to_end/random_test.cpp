#include "harness.hpp"
#include "random_graph.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

TEST(RandomGraphs, AgreeWithTheCpuOnRandomChips) {
  for (const uint32_t seed : seeds(1000)) {
    EXPECT_TRUE(agrees(random_graph(seed), random_chip(seed))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilery::test
