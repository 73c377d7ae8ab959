// Neither a second thread nor the launch memo may change a bit or a cycle.
#include "harness.hpp"
#include "random_chip.hpp"
#include "random_graph.hpp"
#include "seeds.hpp"
#include "tilery/threads.hpp"

namespace tilery::test {
namespace {

struct Launched {
  std::vector<std::vector<std::byte>> tensors;
  arch::Counters counters;
  std::vector<Report::Kernel> kernels;
  bool operator==(const Launched&) const = default;
};

/// Several launches on one device, of which some have the inputs of the one before.
std::vector<Launched> launch_often(const Graph& graph, const Chip& chip, int64_t chips,
                                   bool is_plain) {
  set_host_threads(is_plain ? 1 : 2);
  DeviceOptions options{.num_chips = chips, .parallel = Chips(chips).parallel};
  options.shortcuts = !is_plain;
  const Device device = Device::open(chip, Target::sim, options);
  const Program program = device.compile(graph);
  std::vector<Launched> launches;
  for (const uint32_t seed : {1, 1, 1, 2, 2, 1}) {
    std::vector<Buffer> buffers = seeded_arguments(graph, device, seed);
    const Launch launch = device.launch(program, buffers);
    Launched& launched = launches.emplace_back();
    launched.counters = launch.report().counters;
    launched.kernels = launch.report().kernels;
    for (const Buffer& output : launch.wait().outputs) buffers.push_back(output);
    for (const Buffer& buffer : buffers) {
      buffer.download(launched.tensors.emplace_back(buffer.type().bytes()));
    }
  }
  set_host_threads(1);
  return launches;
}

bool repeats_plainly(const Graph& graph, const Chip& chip, int64_t chips = 1) {
  return launch_often(graph, chip, chips, true) == launch_often(graph, chip, chips, false);
}

TEST(RepeatedLaunches, OfRandomGraphsAreAsInFullDetailOnOneThread) {
  for (const uint32_t seed : many_seeds(60)) {
    const int64_t chips = seed % 4 == 0 ? 2 : 1;
    const Chip chip = random_chip(seed).replace({{"links.count", "2"}});
    EXPECT_TRUE(repeats_plainly(random_graph(seed, chips), chip, chips)) << "seed " << seed;
  }
}

// Long enough for both threads to compute, with cores that share operands and pass on results.
TEST(RepeatedLaunches, OfLongProductsAreAsInFullDetailOnOneThread) {
  Graph graph;
  Value x = graph.input("x", {DType::fp32, {200, 256}});
  const Value w = graph.weight("w", {DType::fp32, {256, 256}});
  for (int layer = 0; layer < 3; ++layer) x = softmax(graph, graph.contract("mk,nk->mn", x, w));
  graph.output("y", x);
  EXPECT_TRUE(repeats_plainly(graph, Chip::load("edge")));
  EXPECT_TRUE(repeats_plainly(graph, Chip::load("mesh")));
  EXPECT_TRUE(repeats_plainly(graph, Chip::load("server"), 2));
}

}  // namespace
}  // namespace tilery::test
