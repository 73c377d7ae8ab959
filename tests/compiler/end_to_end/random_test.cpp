#include <cstdlib>

#include "harness.hpp"
#include "random_graph.hpp"

namespace tilery::test {
namespace {

/// TILERY_SEEDS=FIRST:COUNT runs other seeds, or more.
std::pair<uint32_t, uint32_t> seeds() {
  const char* text = std::getenv("TILERY_SEEDS");
  if (text == nullptr) return {0, 1000};
  char* rest = nullptr;
  const uint32_t first = std::strtoul(text, &rest, 10);
  return {first, *rest == ':' ? std::strtoul(rest + 1, nullptr, 10) : 1};
}

TEST(RandomGraphs, AgreeWithTheCpuOnRandomChips) {
  const auto [first, count] = seeds();
  for (uint32_t seed = first; seed < first + count; ++seed) {
    EXPECT_TRUE(agrees(random_graph(seed), random_chip(seed))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilery::test
