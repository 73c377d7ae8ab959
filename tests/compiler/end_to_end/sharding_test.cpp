// Graphs on several chips under pinned plans: their values, and what each chip holds and sends.
#include <fmt/core.h>

#include <numeric>

#include "decoder_graph.hpp"
#include "dice.hpp"
#include "fails_with.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "random_graph.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

Chip linked(const Chip& chip) { return chip.replace({{"links.count", "2"}}); }

Chip with_any_topology(const Chip& chip, Dice& dice) {
  return chip.replace(
      {{"links.count", "4"}, {"links.topology", dice.among({"ring", "torus", "switch"})}});
}

/// Of up to a dozen chips.
Chips any_plan(Dice& dice, bool has_stages) {
  if (dice.one_in(12)) return {dice.between(2, 5), ""};
  Plan plan{.pp = has_stages ? dice.among({1, 2, 2, 3}) : 1, .idle = dice.one_in(6) ? 1 : 0};
  while (plan.working_chips() == 1 || dice.one_in(2)) {
    const int64_t ways = dice.among({2, 2, 2, 3, 3, 5});
    if (plan.working_chips() * ways > 12) break;
    plan.*dice.among({&Plan::tp, &Plan::tp, &Plan::dp, &Plan::cp}) *= ways;
    if (dice.one_in(2)) plan.ep *= ways;
  }
  if (plan.tp % 2 == 0 && dice.one_in(4)) plan.kv_copies = 2;
  if (plan.pp > 1) plan.microbatches = dice.between(0, 3);
  return {plan.working_chips() + plan.idle, plan.to_text()};
}

int64_t kernels_named(const Report& report, std::string_view kind) {
  return std::ranges::count_if(
      report.kernels, [&](const Report::Kernel& each) { return each.name.starts_with(kind); });
}

const Executable::Tensor& input_named(const Executable& executable, const std::string& name) {
  return *std::ranges::find(executable.inputs, name, &Executable::Tensor::name);
}

/// The share of a tensor that each of its chips holds.
double share_of(const Executable& executable, const std::string& name) {
  const Executable::Tensor& tensor = input_named(executable, name);
  return static_cast<double>(tensor.bytes_on_chip()) / static_cast<double>(tensor.type.bytes());
}

TEST(Sharding, RandomGraphsAgreeWithTheCpuUnderRandomPlansAndTopologies) {
  const std::vector<uint32_t> all = many_seeds(400);
  size_t used_links = 0;
  for (const uint32_t seed : all) {
    Dice dice(seed);
    const Chips chips = any_plan(dice, false);
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, chips.parallel));
    const Graph graph = random_graph(seed, 2 + seed % 3);
    const Chip chip = with_any_topology(random_chip(seed), dice);
    Outcome actual;
    EXPECT_NO_THROW(actual = run(graph, chip, Target::sim, {}, chips));
    EXPECT_TRUE(actual.outputs == run(graph, chip, Target::cpu).outputs) << graph.to_text();
    used_links += actual.report.counters[arch::Counter::link_bytes] > 0 ? 1 : 0;
  }
  EXPECT_GE(used_links, all.size() / 8);
}

TEST(Sharding, RandomLayersAgreeWithTheCpuInPipelines) {
  const std::vector<uint32_t> all = many_seeds(16);
  size_t pipelines = 0;
  for (const uint32_t seed : all) {
    Dice dice(seed);
    const Chips chips = any_plan(dice, true);
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, chips.parallel));
    const Graph graph = random_layers(seed, 2);
    const Chip chip = with_any_topology(random_chip(seed), dice);
    Outcome actual;
    EXPECT_NO_THROW(actual = run(graph, chip, Target::sim, {}, chips));
    EXPECT_TRUE(actual.outputs == run(graph, chip, Target::cpu).outputs);
    pipelines += kernels_named(actual.report, "send") > 0 ? 1 : 0;
  }
  EXPECT_GE(pipelines, all.size() / 8);
}

TEST(Sharding, RandomDecodersAgreeWithTheCpuUnderRandomPlansAndTopologies) {
  for (const uint32_t seed : many_seeds(24)) {
    Dice dice(seed);
    const Chips chips = any_plan(dice, true);
    const Graph graph = decoder_graph({.layers = dice.between(2, 4),
                                       .batch = dice.between(1, 6),
                                       .tokens = dice.among({1, 1, 5, 6}),
                                       .context = dice.between(6, 12),
                                       .key_heads = dice.between(1, 4),
                                       .queries = dice.between(1, 4),
                                       .hidden = dice.among({64, 100}),
                                       .experts = dice.among({0, 2, 5, 12})});
    const Chip chip = with_any_topology(Chip::load("edge"), dice);
    EXPECT_TRUE(agrees(graph, chip, 1e-4, {}, chips)) << "seed " << seed << ", " << chips.parallel;
  }
}

TEST(Sharding, TwoLayersNeedOneAllReduceAndEachChipHoldsItsShare) {
  for (const int64_t chips : {2, 3, 4, 5, 7}) {
    const Graph graph = two_layers(37, 53, 192);
    const Chip chip = linked(Chip::load("tiny"));
    const Outcome outcome = run(graph, chip, Target::sim, {}, chips);
    EXPECT_EQ(outcome.outputs, run(graph, chip, Target::cpu).outputs) << chips;
    EXPECT_EQ(kernels_named(outcome.report, "all_"), 1);
    EXPECT_NEAR(static_cast<double>(outcome.report.flops()), 2 * 2 * 37 * 53 * 192, 2);

    const Executable executable = compile_for(graph, chip, chips);
    EXPECT_EQ(share_of(executable, "x"), 1);
    EXPECT_LE(share_of(executable, "up") * static_cast<double>(chips), 1.05);
    EXPECT_EQ(share_of(executable, "down"), share_of(executable, "up"));
    EXPECT_EQ(Executable::deserialize(executable.serialize()), executable);
  }
}

TEST(Sharding, WorkThatCannotBeDividedIsRepeatedButCountedOnce) {
  const Graph graph = matmul_graph(5, 7, 11);
  const Chip chip = linked(Chip::load("tiny"));
  EXPECT_TRUE(agrees(graph, chip, 0, {}, 4));
  const auto says_so = testing::Contains(testing::HasSubstr("repeated"));
  EXPECT_EQ(estimate(graph, chip, 4).flops(), 2 * 5 * 7 * 11);
  EXPECT_THAT(estimate(graph, chip, 4).notes, says_so);
  EXPECT_THAT(estimate(matmul_graph(5, 7, 32), chip, 4).notes, testing::Not(says_so));
}

TEST(Sharding, FusedProjectionsAreEachDealtOut) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {4, 16}});
  const Value both = graph.contract("mk,nk->mn", x, graph.weight("up", {DType::fp32, {128, 16}}));
  const auto half = [&](int64_t first) {
    return graph.view(both, {4, 64}, {{0, {1, 0}}, {first, {0, 1}}});
  };
  const Value gated = graph.map(MapOp::mul, {half(0), half(64)});
  graph.output("y", graph.contract("mk,nk->mn", gated, graph.weight("w", {DType::fp32, {16, 64}})));
  const Chip chip = linked(Chip::load("tiny"));
  for (const int64_t chips : {3, 4}) {
    EXPECT_TRUE(agrees(graph, chip, 0, {}, chips));
    EXPECT_EQ(kernels_named(estimate(graph, chip, chips), "all_"), 1);
  }
}

TEST(Sharding, EachChipHoldsSomeRowsOfALargeTable) {
  Graph graph;
  const Value table = graph.weight("table", {DType::fp32, {64, 4096}});
  const Value small = graph.map(MapOp::abs, {graph.input("rows", {DType::int64, {3, 2}})});
  graph.output("y", graph.gather(table, graph.map(MapOp::mul,
                                                  {small, graph.constant(21, graph.type(small))})));
  const Chip chip = linked(Chip::load("edge")).replace({{"dram.capacity", "16 MiB"}});
  EXPECT_TRUE(agrees(graph, chip, 0, {}, 3));
  EXPECT_EQ(share_of(compile_for(graph, chip, 4), "table"), 0.25);

  graph.output("beyond", graph.gather(table, graph.constant(64, {DType::int64, {1}})));
  EXPECT_FAILS(run(graph, chip, Target::sim, {}, 4), "index");
}

TEST(Sharding, KeyHeadsAreCopiedOnlyAsFarAsTheChipsOutnumberThem) {
  const Graph graph = decoder_graph({.key_heads = 2, .queries = 4, .head = 16, .hidden = 256});
  const Chip chip = linked(Chip::load("edge"));
  const Executable executable = compile_for(graph, chip, {8, "tp=8,kv_copies=4"});
  EXPECT_EQ(share_of(executable, "keys 0"), 0.5);
  EXPECT_EQ(share_of(executable, "query 0"), 0.125);
  EXPECT_EQ(share_of(executable, "up 1"), 0.125);
  EXPECT_EQ(kernels_named(estimate(graph, chip, {8, "tp=8,kv_copies=4"}), "all_reduce"), 2 * 2);
}

TEST(Sharding, DataParallelismDividesTheCacheAndSendsNothing) {
  const Graph graph = decoder_graph({.batch = 7});
  const Chip chip = linked(Chip::load("edge"));
  const Executable executable = compile_for(graph, chip, {4, "dp=4"});
  EXPECT_DOUBLE_EQ(share_of(executable, "keys 1"), 2.0 / 7);
  EXPECT_EQ(share_of(executable, "up 1"), 1);
  EXPECT_EQ(estimate(graph, chip, {4, "dp=4"}).counters[arch::Counter::link_bytes], 0);
}

TEST(Sharding, ARecurrenceIsDividedByItsBatch) {
  const TensorType state{DType::fp32, {8, 16}};
  Graph body;
  const Value h = body.input("h", state);
  const Value mixed = body.contract("mk,kn->mn", h, body.input("w", {DType::fp32, {16, 16}}));
  body.update(h, body.map(MapOp::min, {mixed, body.input("x", state)}));
  Graph graph;
  const Value steps = graph.permute(graph.input("x", {DType::fp32, {8, 3, 16}}), {1, 0, 2});
  const Value w = graph.weight("w", {DType::fp32, {16, 16}});
  graph.output("y", graph.loop(body, {graph.constant(1, state), w, steps}, {3})[0]);
  const Chip chip = linked(Chip::load("tiny"));
  EXPECT_TRUE(agrees(graph, chip, 0, {}, {4, "dp=4"}));
  const Report report = estimate(graph, chip, {4, "dp=4"});
  EXPECT_EQ(report.counters[arch::Counter::link_bytes], 0);
  EXPECT_EQ(report.counters[arch::Counter::matrix_macs], 3 * 8 * 16 * 16);
  EXPECT_EQ(report.flops(), 2 * 3 * 8 * 16 * 16);
}

TEST(Sharding, ContextParallelismDividesAPromptsTokensOrACachesPositions) {
  const Chip chip = linked(Chip::load("edge"));
  EXPECT_EQ(share_of(compile_for(decoder_graph({.context = 16}), chip, {4, "cp=4"}), "keys 0"),
            0.25);
  const Graph prompt = decoder_graph({.tokens = 8, .context = 8});
  EXPECT_EQ(share_of(compile_for(prompt, chip, {4, "cp=4"}), "x"), 0.25);
}

TEST(Sharding, AChipMultipliesOnlyTheRowsOfItsOwnExperts) {
  const Graph graph = decoder_graph({.layers = 1, .batch = 32, .experts = 8});
  const Chip chip = linked(Chip::load("edge"));
  const auto ragged_macs = [](const Report& report) {
    int64_t macs = 0;
    for (const Report::Kernel& kernel : report.kernels) {
      macs += kernel.name.starts_with("ragged") ? kernel.counters[arch::Counter::matrix_macs] : 0;
    }
    return macs;
  };
  const Report alone = run(graph, chip).report;
  for (const Chips& chips : {Chips{4, "tp=4,ep=4"}, {4, "ep=4"}, {8, "tp=2,ep=8"}}) {
    const int64_t ep = Plan::parse(chips.parallel, chips.count).ep;
    EXPECT_EQ(share_of(compile_for(graph, chip, chips), "up 0") * static_cast<double>(ep), 1);
    for (const Report& report :
         {run(graph, chip, Target::sim, {}, chips).report, estimate(graph, chip, chips)}) {
      EXPECT_EQ(ragged_macs(report), ragged_macs(alone)) << chips.parallel;
      EXPECT_NEAR(static_cast<double>(report.flops()) / static_cast<double>(alone.flops()), 1,
                  0.01);
    }
  }
}

TEST(Sharding, RowsOfOtherChipsExpertsNeverDivideOrIndex) {
  Graph graph;
  const auto ones = [&](const Shape& shape) { return graph.constant(1, {DType::int8, shape}); };
  const TensorType each{DType::int32, {4}};
  const Value ends = graph.map(MapOp::mul, {graph.iota(0, each), graph.constant(3, each)});
  const Value sums = graph.ragged_contract(ones({9, 5}), ones({4, 5, 2}), ends);
  const TensorType type = graph.type(sums);
  const Value last = graph.map(MapOp::sub, {sums, graph.constant(1, type)});
  graph.output("quotient", graph.map(MapOp::div, {graph.constant(1000, type), sums}));
  graph.output("found", graph.gather(graph.input("table", {DType::fp32, {5}}), last));
  EXPECT_TRUE(agrees(graph, linked(Chip::load("tiny")), 0, {}, {2, "tp=2,ep=2"}));
}

TEST(Sharding, FlopsAreCountedOnceWhateverLayersAreLeftOutAndRepeated) {
  const Graph layers = decoder_graph({.layers = 16, .key_heads = 1, .queries = 4});
  Graph graph = layers;
  const Value head = graph.weight("head", {DType::fp32, {4000, 32}});
  graph.output("logits", graph.contract("btk,nk->btn", layers.outputs()[0].value, head));
  const Chip chip = linked(Chip::load("edge"));
  for (const Chips& chips : {Chips{2, "pp=2"}, {4, "tp=4"}, {3, "tp=3"}}) {
    EXPECT_NEAR(static_cast<double>(estimate(graph, chip, chips).flops()) /
                    static_cast<double>(estimate(graph, chip).flops()),
                1, 0.001)
        << chips.parallel;
  }
}

TEST(Sharding, ReplicasOfExpertsRouteTheirOwnTokens) {
  const Graph graph = decoder_graph({.layers = 1, .batch = 32, .width = 256, .experts = 8});
  const Chip chip = linked(Chip::load("edge"));
  EXPECT_TRUE(agrees(graph, chip, 1e-4, {}, {4, "dp=4"}));
  EXPECT_EQ(share_of(compile_for(graph, chip, {4, "dp=4"}), "up 0"), 1);
  // Only the choices cross the links, and no token.
  const Report report = estimate(graph, chip, {4, "dp=4"});
  EXPECT_EQ(kernels_named(report, "all_"), 1);
  EXPECT_LT(report.counters[arch::Counter::link_bytes], 32 * 256 * 4);
  EXPECT_EQ(report.flops(), estimate(graph, chip).flops());
}

TEST(Sharding, EachStageOfAPipelineHoldsItsOwnLayers) {
  const Graph graph = decoder_graph({.layers = 4, .batch = 4});
  const Chip chip = linked(Chip::load("edge"));
  for (const char* plan : {"tp=2,pp=2", "tp=2,pp=2,microbatches=2"}) {
    const Executable executable = compile_for(graph, chip, {4, plan});
    EXPECT_EQ(input_named(executable, "up 1").placement.first_chip, 0);
    EXPECT_EQ(input_named(executable, "keys 2").placement.first_chip, 2);
    EXPECT_EQ(input_named(executable, "up 3").placement.chips, 2);
    EXPECT_EQ(Executable::deserialize(executable.serialize()), executable);
    EXPECT_TRUE(agrees(graph, chip, 1e-4, {}, {4, plan}));
    EXPECT_NEAR(static_cast<double>(estimate(graph, chip, {4, plan}).flops()) /
                    static_cast<double>(estimate(graph, chip).flops()),
                1, 0.01);
  }
  // Without layers, the other stages' chips are idle.
  EXPECT_EQ(compile_for(two_layers(4, 16, 32), chip, {4, "tp=2,pp=2"}).plan.to_text(),
            "tp=2,idle=2");
  EXPECT_THAT(estimate(two_layers(4, 16, 32), chip, {2, "pp=2"}).notes,
              testing::Contains(testing::HasSubstr("pp=2 needs")));
}

TEST(Sharding, ATensorThatLiesAnotherWayIsExchangedOverTheLinks) {
  Graph graph;
  const TensorType type{DType::fp32, {8, 8}};
  const Value x = graph.input("x", type);
  const Value product = graph.contract("mk,kn->mn", x, graph.weight("w", type));
  graph.output("y", graph.map(MapOp::add, {product, graph.permute(product, {1, 0})}));
  const Chip chip = linked(Chip::load("tiny"));
  EXPECT_TRUE(agrees(graph, chip, 0, {}, {4, "dp=4"}));
  EXPECT_EQ(kernels_named(estimate(graph, chip, {4, "dp=4"}), "all_to_all"), 1);
}

TEST(Sharding, ABufferServesProgramsThatDealItDifferently) {
  const Device device =
      Device::open(linked(Chip::load("tiny")), Target::sim, {.num_chips = 2, .parallel = "tp=2"});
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

TEST(Sharding, WhatCannotBeBuiltIsRefusedByName) {
  const Chip edge = Chip::load("edge");
  EXPECT_FAILS(Device::open(edge, Target::sim, {.num_chips = 2}), "links.count = 0");
  EXPECT_FAILS(compile(two_layers(4, 16, 32), edge, {.num_chips = 2}), "links.count = 0");
  EXPECT_FAILS(Device::open(linked(edge), Target::sim, {.num_chips = 0}), "num_chips", "not 0");
  EXPECT_FAILS(Device::open(linked(edge), Target::sim, {.num_chips = 129}), "1 to 128");
  EXPECT_FAILS(Device::open(linked(edge), Target::rtl, {.num_chips = 2}), "'rtl' is one chip");
  Executable executable = compile_for(two_layers(4, 16, 32), linked(edge), 2);
  EXPECT_FAILS(Device::open(edge, Target::sim).load(executable), "num_chips = 2", "has 1");
  executable.inputs[1].placement.splits[0].block = 3;
  EXPECT_FAILS(executable.verify(), "'up' cannot be placed");
  const Chip small = linked(edge).replace({{"dram.capacity", "64 MiB"}});
  EXPECT_FAILS(compile(two_layers(1, 4096, 8192), small, {.num_chips = 2}), "on each of 2 chips");
  EXPECT_NO_THROW(compile(two_layers(1, 4096, 8192), small, {.num_chips = 5}));
}

TEST(Sharding, TimingTheCandidatesKeepsTheValues) {
  const CompilerSettings high{.effort = CompilerSettings::Effort::high};
  EXPECT_TRUE(agrees(two_layers(9, 20, 32), linked(Chip::load("tiny")), 0, high, 2));
}

}  // namespace
}  // namespace tilery::test
