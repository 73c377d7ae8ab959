// Graphs on several chips: their values, what crosses the links, and how long that takes.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "fails_with.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "random_graph.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

Chip linked(const Chip& chip) { return chip.replace({{"links.count", "2"}}); }

int64_t link_bytes(const Report& report) { return report.counters[arch::Counter::link_bytes]; }

std::vector<Report::Kernel> kernels_named(const Report& report, std::string_view kind) {
  std::vector<Report::Kernel> found = report.kernels;
  std::erase_if(found, [&](const Report::Kernel& each) { return !each.name.starts_with(kind); });
  return found;
}

/// Two products with a map between them, which need one all-reduce of `rows * width` sums.
Graph two_layers(int64_t rows, int64_t width, int64_t hidden) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {rows, width}});
  const Value up =
      graph.contract("mk,nk->mn", x, graph.weight("up", {DType::fp32, {hidden, width}}));
  const Value down = graph.weight("down", {DType::fp32, {width, hidden}});
  graph.output("y", graph.contract("mk,nk->mn", graph.map(MapOp::abs, {up}), down));
  return graph;
}

TEST(Ring, RandomGraphsAgreeWithTheCpu) {
  const std::vector<uint32_t> all = many_seeds(400);
  size_t used_links = 0;
  for (const uint32_t seed : all) {
    const int64_t chips = 2 + seed % 3;
    const Graph graph = random_graph(seed, chips);
    const Chip chip = linked(random_chip(seed));
    const Outcome expected = run(graph, chip, Target::cpu);
    Outcome actual;
    EXPECT_NO_THROW(actual = run(graph, chip, Target::sim, {}, chips)) << "seed " << seed;
    EXPECT_TRUE(actual.outputs == expected.outputs) << "seed " << seed << "\n" << graph.to_text();
    used_links += link_bytes(actual.report) > 0 ? 1 : 0;
  }
  EXPECT_GE(used_links, all.size() / 8);
}

TEST(Ring, TwoLayersNeedOneAllReduceAndEachChipHoldsItsShare) {
  for (const int64_t chips : {2, 3, 4, 8}) {
    for (const char* preset : {"tiny", "edge"}) {
      const Graph graph = two_layers(37, 53, 192);
      const Chip chip = linked(Chip::load(preset));
      const Outcome outcome = run(graph, chip, Target::sim, {}, chips);
      EXPECT_EQ(outcome.outputs, run(graph, chip, Target::cpu).outputs) << chips << " " << preset;
      EXPECT_EQ(kernels_named(outcome.report, "all_").size(), 1);
      EXPECT_EQ(link_bytes(outcome.report), 2 * (chips - 1) * 37 * 53 * 4);
      EXPECT_EQ(outcome.report.flops(), 2 * 2 * 37 * 53 * 192);

      const Executable executable = compile(graph, chip, {.num_chips = chips});
      EXPECT_TRUE(executable.inputs[0].placement.splits.empty());
      EXPECT_EQ(executable.inputs[1].placement.splits.at(0).block, 192 / chips * 53);
      EXPECT_EQ(executable.inputs[2].placement.splits.at(0).block, 192 / chips);
      EXPECT_EQ(Executable::deserialize(executable.serialize()), executable);
    }
  }
}

TEST(Ring, WorkThatCannotBeDividedIsRepeatedButCountedOnce) {
  const Graph graph = matmul_graph(5, 7, 11);
  const Chip chip = linked(Chip::load("tiny"));
  EXPECT_TRUE(agrees(graph, chip, 0, {}, 4));
  const auto says_so = testing::Contains(testing::HasSubstr("not multiples of 4"));
  EXPECT_EQ(estimate(graph, chip, 4).flops(), 2 * 5 * 7 * 11);
  EXPECT_THAT(estimate(graph, chip, 4).notes, says_so);
  EXPECT_THAT(estimate(matmul_graph(5, 7, 32), chip, 4).notes, testing::Not(says_so));
}

TEST(Ring, FusedProjectionsAreEachDealtOut) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {4, 16}});
  const Value both = graph.contract("mk,nk->mn", x, graph.weight("up", {DType::fp32, {128, 16}}));
  const auto half = [&](int64_t first) {
    return graph.view(both, {4, 64}, {{0, {1, 0}}, {first, {0, 1}}});
  };
  const Value gated = graph.map(MapOp::mul, {half(0), half(64)});
  graph.output("y", graph.contract("mk,nk->mn", gated, graph.weight("w", {DType::fp32, {16, 64}})));
  const Chip chip = linked(Chip::load("tiny"));
  EXPECT_TRUE(agrees(graph, chip, 0, {}, 4));
  EXPECT_EQ(kernels_named(estimate(graph, chip, 4), "all_").size(), 1);
}

TEST(Ring, EachChipHoldsSomeColumnsOfALargeTable) {
  Graph graph;
  const Value table = graph.weight("table", {DType::fp32, {1024, 256}});
  const Value rows = graph.map(MapOp::abs, {graph.input("rows", {DType::int64, {3, 2}})});
  graph.output("y", graph.gather(table, rows));
  const Chip chip = linked(Chip::load("edge"));
  EXPECT_TRUE(agrees(graph, chip, 0, {}, 4));
  EXPECT_EQ(compile(graph, chip, {.num_chips = 4}).inputs[0].placement.splits.at(0).block, 64);
}

// Round a ring in both directions, each of the 2 (N - 1) hops carries bytes / 2N on each link.
// Tiles overlap one another's latency, so the time is between the larger of the two terms and their
// sum.
TEST(Ring, AllReduceTimeAgreesWithTheRingFormula) {
  // From one link to the next: a store and a load of shared SRAM, each over the network both ways,
  // a signal over two networks, and a small tile through three engines. About 375 cycles.
  constexpr double kThroughAChip = 0.25e-6;
  struct Case {
    int64_t chips, rows;
    double bandwidth = 200e9, latency = 1e-6;
  };
  for (const auto [chips, rows, bandwidth, latency] :
       {Case{2, 1}, Case{4, 1}, Case{8, 1}, Case{8, 16}, Case{8, 256}, Case{2, 1024}, Case{8, 2048},
        Case{8, 256, 10e9}, Case{4, 1, 200e9, 20e-6}}) {
    const std::string name = fmt::format("{} chips, {} KiB, {} GB/s, {} us", chips, rows * 16,
                                         bandwidth / 1e9, latency * 1e6);
    const Chip chip =
        Chip::load("server").replace({{"links.bandwidth", fmt::format("{} GB/s", bandwidth / 1e9)},
                                      {"links.latency", fmt::format("{} us", latency * 1e6)}});
    const Report report = estimate(two_layers(rows, 4096, 64), chip, chips);
    const auto cycles = static_cast<double>(kernels_named(report, "all_reduce").at(0).cycles());
    const double hops = 2 * static_cast<double>(chips - 1);
    const double sending = hops * static_cast<double>(rows * 4096 * 4) / (2.0 * chips) / bandwidth;
    // One hop more, to say that the receiver is ready.
    const double waiting = (hops + 1) * (latency + kThroughAChip);
    const double ratio = cycles / chip.spec().clock / (sending + waiting);
    const double larger = std::max(sending, waiting) / (sending + waiting);
    EXPECT_LE(ratio, 1.05) << name;
    EXPECT_GE(ratio, (sending > waiting ? 1 : 0.9) * larger) << name;
    fmt::print("{}: {:.1f} us, {:.2f} of the formula\n", name, cycles / chip.spec().clock * 1e6,
               ratio);
  }
}

TEST(Ring, SlowLinksAreTheBottleneck) {
  const Graph graph = two_layers(512, 1024, 16384);
  for (const auto& [key, value] :
       {std::pair{"links.bandwidth", "1 GB/s"}, std::pair{"links.latency", "1 ms"}}) {
    const Report slow = estimate(graph, Chip::load("server").replace({{key, value}}), 4);
    EXPECT_EQ(slow.bound(kernels_named(slow, "all_reduce").at(0)), "link") << key;
    EXPECT_EQ(slow.bound(), "link") << key;
  }
  EXPECT_NE(estimate(graph, Chip::load("server"), 4).bound(), "link");
}

TEST(Ring, ABufferServesProgramsThatDealItDifferently) {
  const Device device = Device::open(linked(Chip::load("tiny")), Target::sim, {.num_chips = 2});
  const TensorType square{DType::fp32, {16, 16}};
  std::vector<float> values(256);
  std::iota(values.begin(), values.end(), 0);
  std::vector<float> identity(256);
  std::vector<float> transposed(256);
  for (int i = 0; i < 256; ++i) {
    identity[i] = i % 17 == 0 ? 1 : 0;
    transposed[i] = values[i % 16 * 16 + i / 16];
  }
  const Buffer one = device.upload(square, std::as_bytes(std::span(identity)));
  const Buffer w = device.upload(square, std::as_bytes(std::span(values)));
  EXPECT_EQ(w.download<float>(), values);
  const auto product = [&](const char* equation, const Buffer& x, const Buffer& weights) {
    Graph graph;
    const Value first = graph.input("x", square);
    graph.output("y", graph.contract(equation, first, graph.weight("w", square)));
    return device.launch(device.compile(graph), {x, weights});
  };
  const Launch by_columns = product("mk,kn->mn", one, w);
  EXPECT_EQ(by_columns.wait().outputs[0].download<float>(), values);
  EXPECT_THAT(by_columns.report().notes, testing::IsEmpty());
  const Launch by_rows = product("mk,nk->mn", one, w);
  EXPECT_EQ(by_rows.wait().outputs[0].download<float>(), transposed);
  EXPECT_THAT(by_rows.report().notes, testing::Contains(testing::HasSubstr("through the host")));
  EXPECT_EQ(by_rows.report().transfer_bytes, by_columns.report().transfer_bytes + 2 * 1024);
  EXPECT_EQ(w.download<float>(), values);
  // A result as an argument, and one buffer as two.
  const Buffer result = by_rows.wait().outputs[0];
  EXPECT_EQ(product("mk,kn->mn", result, one).wait().outputs[0].download<float>(), transposed);
  EXPECT_EQ(product("mk,kn->mn", one, one).wait().outputs[0].download<float>(), identity);
}

TEST(Ring, WhatCannotBeBuiltIsRefusedByName) {
  const Chip edge = Chip::load("edge");
  EXPECT_FAILS(Device::open(edge, Target::sim, {.num_chips = 2}), "links.count = 0");
  EXPECT_FAILS(Device::open(linked(edge), Target::sim, {.num_chips = 0}), "num_chips", "not 0");
  EXPECT_FAILS(Device::open(linked(edge), Target::sim, {.num_chips = 129}), "1 to 128");
  EXPECT_FAILS(Device::open(linked(edge), Target::rtl, {.num_chips = 2}), "'rtl' is one chip");
  Executable executable = compile(two_layers(4, 16, 32), edge, {.num_chips = 2});
  EXPECT_FAILS(Device::open(edge, Target::sim).load(executable), "num_chips = 2", "has 1");
  executable.inputs[1].placement.splits.at(0).block = 3;
  EXPECT_FAILS(executable.verify(), "'up' cannot be placed");
  const Chip small = edge.replace({{"dram.capacity", "64 MiB"}});
  EXPECT_FAILS(compile(two_layers(1, 4096, 8192), small, {.num_chips = 2}), "on each of 2 chips");
  EXPECT_NO_THROW(compile(two_layers(1, 4096, 8192), small, {.num_chips = 8}));
}

TEST(Ring, TimingTheCandidatesKeepsTheValues) {
  const CompilerSettings high{.effort = CompilerSettings::Effort::high};
  EXPECT_TRUE(agrees(two_layers(9, 20, 32), linked(Chip::load("tiny")), 0, high, 2));
}

}  // namespace
}  // namespace tilery::test
