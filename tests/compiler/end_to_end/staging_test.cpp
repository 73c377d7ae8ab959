// How operands reach the cores: kept, shared, loaded early, or left in the scratchpads.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <regex>

#include "harness.hpp"
#include "scratch_folder.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

using arch::Counter;

/// Two contractions in a row, of one of several kinds. Sums stay whole numbers that fp32 holds.
Graph two_layers(std::mt19937& random) {
  const auto side = [&](int most) { return static_cast<int64_t>(2 + random() % most); };
  const int64_t m = side(40);
  const int64_t k = side(30);
  const int64_t n = side(40);
  Graph graph;
  const auto input = [&](const char* name, Shape shape) {
    return graph.input(name, {DType::fp32, std::move(shape)});
  };
  const auto weight = [&](const char* name, Shape shape) {
    return graph.weight(name, {DType::fp32, std::move(shape)});
  };
  Value x;
  switch (random() % 4) {
    case 0: x = graph.contract("mk,nk->mn", input("x", {m, k}), weight("v", {n, k})); break;
    case 1: x = graph.contract("km,kn->mn", input("x", {k, m}), input("v", {k, n})); break;
    case 2:
      x = graph.contract("bmk,bkn->bmn", input("x", {3, m, k}), input("v", {3, k, n}));
      x = graph.reshape(x, {3 * m, n});
      break;
    default:
      x = windows(graph, input("x", {1, side(6), 9, 11}), 3, 1, 1);
      x = graph.contract("bchwij,ncij->bhwn", x, weight("v", {n, graph.type(x).shape[1], 3, 3}));
      x = graph.reshape(x, {99, n});
  }
  const Value y = graph.contract("mk,nk->mn", x, weight("w", {side(30), n}));
  graph.output("y", graph.map(MapOp::add, {y, input("residual", graph.type(y).shape)}));
  return graph;
}

/// Any choices at all for the kernel that a report describes so. Many will not suit the chip.
std::string random_choices(const std::string& summary, std::mt19937& random) {
  std::smatch found;
  const std::string extents =
      std::regex_search(summary, found, std::regex(" of ([^,]*),")) ? found[1].str() : "";
  std::string tile;
  std::string cores;
  std::array<std::vector<size_t>, 2> axes;  // kept, and reduced
  const std::regex axis(R"((\(?)(\d+))");
  for (std::sregex_iterator each(extents.begin(), extents.end(), axis), end; each != end; ++each) {
    const bool is_reduced = (*each)[1].length() > 0;
    const auto parts = static_cast<int>(1 + random() % 7);
    const char* times = tile.empty() ? "" : "x";
    tile += fmt::format("{}{}", times, (std::stoi((*each)[2]) + parts - 1) / parts);
    cores += fmt::format("{}{}", times, is_reduced ? 1 : 1 + random() % 3);
    axes.at(is_reduced ? 1 : 0).push_back(axes[0].size() + axes[1].size());
  }
  std::string loops;
  for (std::vector<size_t>& group : axes) {
    std::ranges::shuffle(group, random);
    for (const size_t each : group) loops += fmt::format("{}i{}", loops.empty() ? "" : ",", each);
  }
  std::string text = fmt::format("tile={} cores={} loops={} copies={} sums={}", tile, cores, loops,
                                 2 + random() % 3, 1 + random() % 2);
  constexpr std::array kKeeps = {"nowhere", "scratchpad", "shared_sram"};
  for (const char* operand : {"streamed", "stationary"}) {
    const size_t keep = random() % 3;
    text += fmt::format(" {}.keep={}", operand, kKeeps.at(keep));
    if (const auto sharers = random() % 4; sharers > 0) {
      const bool is_direct = keep < 2 && sharers > 1 && random() % 3 > 0;
      text += fmt::format(" {}.{}={}", operand, is_direct ? "multicast" : "share", sharers);
    }
  }
  return text;
}

/// Adds random choices for a kernel to a file of mappings, if any of a few hundred are accepted.
void pin_at_random(const Graph& graph, const Chip& chip, const Executable::Kernel& kernel,
                   const std::string& path, std::string& pins, std::mt19937& random) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    const std::string text = fmt::format("{}kernel {}\nmap {}\n", pins, kernel.name,
                                         random_choices(kernel.mapping, random));
    std::ofstream(path) << text;
    try {
      (void)Device::open(chip, Target::sim, {.compiler = {.mappings = path}}).compile(graph);
      pins = text;
      return;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr(path));
    }
  }
}

TEST(Stagings, EveryMappingThatIsAcceptedIsRight) {
  const ScratchFolder folder;
  const CompilerSettings settings{.mappings = folder / "pins", .cache = false};
  std::string all_pins;
  for (const uint32_t seed : many_seeds(20)) {
    std::mt19937 random(seed);
    const Graph graph = two_layers(random);
    const Chip chip =
        Chip::load("tiny").replace({{"core.count", seed % 2 == 0 ? "6" : "9"},
                                    {"core.queue_depth", seed % 3 == 0 ? "1" : "8"},
                                    {"network.request_size", "64 B"},
                                    {"network.topology", seed % 4 < 2 ? "mesh" : "crossbar"},
                                    {"shared_sram.size", "256 KiB"}});
    const Program program = Device::open(chip).compile(graph);
    std::string pins = program.mappings().substr(0, program.mappings().find("\nkernel ") + 1);
    for (const Executable::Kernel& kernel : program.executable().main.kernels) {
      const bool is_plain =
          kernel.name.starts_with("contract") && kernel.mapping.find(';') == std::string::npos;
      if (is_plain) pin_at_random(graph, chip, kernel, settings.mappings, pins, random);
    }
    std::ofstream(settings.mappings) << pins;
    EXPECT_TRUE(agrees(graph, chip, 0, settings)) << "seed " << seed << "\n" << pins;
    all_pins += pins;
  }
  if (many_seeds(20).size() < 20) return;  // too few to meet every choice
  for (const char* choices : {"keep=scratchpad\n", "keep=scratchpad \\w+.share=[23]",
                              "keep=shared_sram \\w+.share=[23]", "keep=nowhere \\w+.share=[23]",
                              "keep=nowhere \\w+.multicast", "keep=scratchpad \\w+.multicast"}) {
    EXPECT_TRUE(std::regex_search(all_pins, std::regex(choices))) << choices;
  }
}

TEST(Stagings, OperandsCrossTheDramPinsOnce) {
  // Each operand is 2 MiB, twice a scratchpad. Code and addresses are read too.
  const Report report = estimate(matmul_graph(1024, 1024, 1024, DType::bf16), streaming("edge"));
  EXPECT_GE(report.counters[Counter::dram_read_bytes], 4 << 20);
  EXPECT_LE(report.counters[Counter::dram_read_bytes], (4 << 20) * 1.02);
}

Graph layers(int count, int64_t rows, int64_t width) {
  Graph graph;
  Value x = graph.input("x", {DType::fp32, {rows, width}});
  for (int i = 0; i < count; ++i) {
    x = graph.contract("mk,nk->mn", x,
                       graph.weight(fmt::format("w{}", i), {DType::fp32, {width, width}}));
  }
  graph.output("y", x);
  return graph;
}

TEST(Stagings, ActivationsStayInTheScratchpadsWithoutSharedSram) {
  for (const char* cores : {"1", "4"}) {
    const Chip chip = Chip::load("tiny").replace({{"core.count", cores}});
    const Graph graph = layers(3, 256, 8);
    EXPECT_EQ(estimate(graph, chip).counters[Counter::dram_write_bytes], 256 * 8 * 4) << cores;
    EXPECT_TRUE(agrees(graph, chip));
  }
}

TEST(Stagings, WeightsStreamAtTheSpeedOfDramPastAnInputInTheScratchpad) {
  constexpr int64_t kWidth = 4096;
  Graph graph;
  Value x = graph.input("x", {DType::bf16, {8, kWidth}});
  for (const char* name : {"v", "w"}) {
    const Value weight = graph.weight(name, {DType::bf16, {kWidth, kWidth}});
    x = graph.cast(graph.contract("mk,kn->mn", x, weight), DType::bf16);
  }
  graph.output("y", x);
  const Report report = estimate(graph, Chip::load("tpu-v5e-like"));
  ASSERT_THAT(report.kernels.back().mapping, ::testing::HasSubstr("input in the scratchpad"));
  // Refresh stops the pins for 400 ns in every 3,900.
  constexpr double kBytesPerCycle = 819.2 / 1.5 * 3500 / 3900;
  EXPECT_LT(report.cycles(), 1.03 * 4 * kWidth * kWidth / kBytesPerCycle);
}

TEST(Stagings, AKernelsWeightsBeginToLoadDuringTheKernelBefore) {
  // The first kernel reads its input and 256 KiB of weights, and the last no more than its weights.
  const Report report = estimate(layers(2, 256, 256), streaming("edge"));
  ASSERT_EQ(report.kernels.size(), 2);
  EXPECT_LT(report.kernels[1].counters[Counter::dram_read_bytes], (256 << 10) * 0.95);
  EXPECT_GE(report.counters[Counter::dram_read_bytes], 3 * (256 << 10));
}

}  // namespace
}  // namespace tilery::test
