// Holds the shortcuts of timing-only launches to the detailed model.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "decoder_graph.hpp"
#include "dice.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

using arch::Counter;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kMirrored = "stood for them all";
constexpr std::string_view kReplayed = "steady state";

Report timed(const Executable& executable, const Chip& chip, DeviceOptions options) {
  options.timing_only = true;
  options.detect_races = false;
  options.num_chips = executable.num_chips;
  const Device device = Device::open(chip, Target::sim, options);
  const Program program = device.load(executable);
  std::vector<Buffer> arguments;
  for (const Executable::Tensor& x : program.inputs()) arguments.push_back(device.allocate(x.type));
  return device.launch(program, arguments).report();
}

bool has_note(const Report& report, std::string_view part) {
  return testing::Value(report.notes, Contains(HasSubstr(part)));
}

/// Returns the report with shortcuts, however short the launch is.
Report expect_close(const Graph& graph, const Chip& chip, const Chips& chips) {
  Executable executable = compile_for(graph, chip, chips);
  executable.setup = {};
  const Report detailed = timed(executable, chip, {.shortcuts = false, .long_launch_bytes = 1});
  Report quick = timed(executable, chip, {.long_launch_bytes = 1});
  EXPECT_FALSE(has_note(detailed, kMirrored) || has_note(detailed, kReplayed));
  const auto expect_within = [](double share, int64_t actual, int64_t expected, const char* what) {
    EXPECT_LE(static_cast<double>(std::abs(actual - expected)),
              share * static_cast<double>(expected))
        << what << ": " << actual << ", not " << expected;
  };
  expect_within(0.01, quick.cycles(), detailed.cycles(), "cycles");
  expect_within(0.01, quick.dram_bytes(), detailed.dram_bytes(), "DRAM bytes");
  // The last chip's block may be short, and the first chip stands for it.
  expect_within(std::max(0.01, 0.25 / static_cast<double>(chips.count)),
                quick.counters[Counter::link_bytes], detailed.counters[Counter::link_bytes],
                "link bytes");
  expect_within(1e-6, quick.flops(), detailed.flops(), "flops");
  EXPECT_EQ(quick.transfer_cycles, detailed.transfer_cycles);
  return quick;
}

TEST(Shortcuts, KeepRandomDecodersOnManyChipsWithinOnePerCent) {
  int64_t mirrored = 0;
  std::vector<uint32_t> all = seeds(24);
  all.insert(all.end(), {148, 238});  // experts across two tiers of switches, and on a ring
  for (const uint32_t seed : all) {
    Dice dice(seed);
    const int64_t tp = dice.among({1, 2, 3, 4});
    const int64_t dp = tp == 1 ? dice.between(2, 5) : dice.among({1, 1, 2, 3});
    const int64_t cp = dice.one_in(6) ? 2 : 1;
    const bool has_experts = dice.one_in(3);
    const DecoderSizes sizes{.layers = dice.between(1, 6),
                             .batch = dp * dice.between(1, 3),
                             .tokens = dice.among({1, 1, 16, 48}),
                             .context = 64 * dice.between(1, 4),
                             .width = 64 * dice.between(2, 6),
                             .key_heads = dice.among({2, 4}),
                             .hidden = 128 * dice.between(2, 8),
                             .experts = has_experts ? 12 : 0,
                             .dtype = DType::bf16};
    const Chip chip = streaming(dice.among({"edge", "edge", "server"}))
                          .replace({{"links.topology", dice.among({"ring", "torus", "switch"})},
                                    {"links.count", "4"},
                                    {"links.switch_radix", dice.among({"8", "64"})},
                                    {"links.bandwidth", dice.among({"10 GB/s", "200 GB/s"})},
                                    {"core.count", dice.among({"1", "2", "4"})},
                                    {"network.topology", dice.among({"crossbar", "mesh"})}});
    const int64_t ep = has_experts ? tp * dice.among({int64_t{1}, dp * cp}) : 1;
    const Chips chips(tp * dp * cp, fmt::format("tp={},dp={},cp={},ep={}", tp, dp, cp, ep));
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, chips.parallel));
    mirrored += has_note(expect_close(decoder_graph(sizes), chip, chips), kMirrored) ? 1 : 0;
  }
  EXPECT_GT(mirrored, std::ssize(all) / 2);
}

TEST(Shortcuts, KeepLongKernelsOnRandomChipsWithinOnePerCent) {
  int64_t replayed = 0;
  const std::vector<uint32_t> all = seeds(24);
  for (const uint32_t seed : all) {
    Dice dice(seed);
    const Chip chip = random_chip(seed).replace({{"links.count", "2"},
                                                 {"dram.capacity", "8 GiB"},
                                                 {"core.scratchpad.size", "1 MiB"},
                                                 {"core.accumulators.size", "256 KiB"}});
    const int64_t chips = dice.among({1, 1, 2});
    const auto& matrix = chip.spec().core.matrix;
    const int64_t scale = std::clamp<int64_t>(matrix.rows * matrix.columns / 512, 1, 4);
    const DecoderSizes sizes{.layers = 1,
                             .tokens = dice.among({1, 8, 32}) * scale * scale,
                             .context = dice.between(2, 8) * 32 * scale,
                             .width = dice.between(1500, 3000),
                             .hidden = dice.between(4000, 9000) * scale,
                             .experts = dice.one_in(4) ? 4 : 0};
    SCOPED_TRACE(fmt::format("seed {}", seed));
    replayed += has_note(expect_close(decoder_graph(sizes), chip, chips), kReplayed) ? 1 : 0;
  }
  EXPECT_GT(replayed, std::ssize(all) / 4);
}

// Between the sizes that latency rules and those that go round a ring, members send directly.
TEST(Shortcuts, KeepCrowdedRingsAndToriWithinOnePerCent) {
  for (const uint32_t seed : seeds(16)) {
    Dice dice(seed);
    const int64_t chips = dice.between(5, 12);
    const bool is_torus = dice.one_in(3);
    const Chip chip = streaming("server").replace(
        {{"links.topology", is_torus ? "torus" : "ring"}, {"links.count", is_torus ? "4" : "2"}});
    const int64_t rows = int64_t{1} << dice.between(0, 9);
    SCOPED_TRACE(fmt::format("seed {}: {} rows on {} chips", seed, rows, chips));
    expect_close(two_layers(rows, 2048, 1024 * chips, DType::bf16), chip, chips);
  }
}

TEST(Shortcuts, CountEveryLayerOfAPipeline) {
  const Graph graph =
      decoder_graph({.layers = 12, .width = 2048, .hidden = 16384, .dtype = DType::bf16});
  expect_close(graph, Chip::load("server"), {2, "pp=2"});
}

TEST(Shortcuts, KeepALongAllReduceWithinOnePerCent) {
  for (const char* topology : {"ring", "switch"}) {
    const Chip chip = Chip::load("server").replace({{"links.topology", topology}});
    const Report quick = expect_close(two_layers(16384, 4096, 512, DType::bf16), chip, 4);
    EXPECT_TRUE(has_note(quick, kReplayed)) << topology;
  }
}

TEST(Shortcuts, LeaveAShortLaunchAsARunHasIt) {
  const Graph graph = two_layers(64, 256, 1024);
  const Chip chip = Chip::load("server");
  const Report estimated = estimate(graph, chip, 4);
  EXPECT_THAT(estimated.notes, Not(Contains(HasSubstr(kMirrored))));
  EXPECT_EQ(estimated.kernels, run(graph, chip, Target::sim, {}, 4).report.kernels);
}

TEST(Shortcuts, SimulateAsFewChipsAsTheWiringAllows) {
  const auto note = [](const char* topology, const Chips& chips) {
    const Chip chip = Chip::load("server").replace(
        {{"links.topology", topology}, {"links.count", "4"}, {"core.count", "2"}});
    const Graph graph = decoder_graph({.layers = 1, .key_heads = 4, .hidden = 512});
    return timed(compile_for(graph, chip, chips), chip, {.long_launch_bytes = 1}).notes;
  };
  EXPECT_THAT(note("switch", {8, "tp=4,dp=2"}), Contains(HasSubstr(" 1 of the 8 ")));
  EXPECT_THAT(note("ring", {4, "tp=4,kv_copies=1"}), Contains(HasSubstr(" 1 of the 4 ")));
  // A group of four does not close on itself in a ring of eight.
  EXPECT_THAT(note("ring", {8, "tp=4,dp=2"}), Contains(HasSubstr(" 4 of the 8 ")));
  EXPECT_THAT(note("torus", 4), Contains(HasSubstr(" 2 of the 4 ")));
  EXPECT_THAT(note("switch", {8, "tp=2,cp=2,dp=2"}), Contains(HasSubstr(" 4 of the 8 ")));
}

}  // namespace
}  // namespace tilery::test
