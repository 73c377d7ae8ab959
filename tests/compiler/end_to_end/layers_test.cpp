// Equal layers share their code, and are still reported one by one.
#include <fmt/core.h>

#include <algorithm>

#include "harness.hpp"
#include "random_chip.hpp"
#include "random_graph.hpp"
#include "seeds.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::test {
namespace {

/// Each layer multiplies by its own matrix, which the set-up program first negates, and then adds a
/// row of a table, chosen by an index of its own.
Graph stack(int64_t layers) {
  Graph graph;
  const TensorType type{DType::fp32, {4, 8}};
  Value x = graph.input("x", type);
  const Value table = graph.weight("table", {DType::fp32, {9, 8}});
  for (int64_t i = 0; i < layers; ++i) {
    graph.set_source(fmt::format("layers.{}", i));
    const Value matrix = graph.weight(fmt::format("w{}", i), {DType::fp32, {8, 8}});
    const Value product = graph.contract("mk,kn->mn", x, graph.map(MapOp::neg, {matrix}));
    const Value picks = graph.input(fmt::format("picks{}", i), {DType::int32, {4}});
    const Value rows = graph.gather(table, graph.map(MapOp::abs, {picks}));
    const Value sum = graph.cast(graph.map(MapOp::add, {product, rows}), DType::int32);
    x = graph.cast(graph.map(MapOp::rem, {sum, graph.constant(7, graph.type(sum))}), DType::fp32);
  }
  graph.output("y", x);
  return graph;
}

bool shares_code(const Executable& executable) {
  return std::ranges::any_of(executable.main.kernels, [](const Executable::Kernel& kernel) {
    return kernel.shares_code > 0;
  });
}

compiler::Tuning pinned(const std::string& mappings) {
  return {.pins = compiler::MappingsFile::parse(mappings, "a").graphs.begin()->second.pins};
}

/// Pins only the middle one of its kernels, which leaves the layers unequal.
Executable written_out(const Graph& graph, const Chip& chip) {
  compiler::Tuning tuning = pinned(compiler::compile(graph, chip, {}).mappings);
  tuning.pins = {*std::next(tuning.pins.begin(), std::ssize(tuning.pins) / 2)};
  return compiler::compile(graph, chip, tuning).executable;
}

TEST(Layers, AreInCodeOfOneSize) {
  const Chip chip = Chip::load("tiny");
  const Executable few = compile(stack(12), chip);
  const Executable many = compile(stack(60), chip);
  EXPECT_EQ(few.main.cores[0].size(), many.main.cores[0].size());
  EXPECT_EQ(few.setup.cores[0].size(), many.setup.cores[0].size());
  EXPECT_EQ(Executable::deserialize(many.serialize()), many);
  EXPECT_TRUE(agrees(stack(15), chip));
}

/// Each layer multiplies its input's rows in turn into a state, by a matrix of its own.
Graph recurrent_stack(int64_t layers) {
  const TensorType row{DType::fp32, {4, 8}};
  const TensorType square{DType::fp32, {8, 8}};
  Graph graph;
  Value rows = graph.input("x", {DType::fp32, {5, 4, 8}});
  for (int64_t i = 0; i < layers; ++i) {
    Graph body;
    body.set_source(fmt::format("layers.{}.cell", i));
    const Value state = body.input("state", row);
    const Value sum = body.map(MapOp::add, {state, body.input("row", row)});
    const Value matrix = body.map(MapOp::neg, {body.input("matrix", square)});
    const Value size = body.map(MapOp::abs, {body.contract("mk,kn->mn", sum, matrix)});
    const Value next = body.map(MapOp::min, {size, body.constant(40, row)});
    body.update(state, body.map(MapOp::sub, {next, sum}));
    body.output("rows", next);
    graph.set_source(fmt::format("layers.{}", i));
    const Value own = graph.weight(fmt::format("w{}", i), square);
    rows = graph.loop(body, {graph.constant(0, row), rows, own}, {5}).back();
  }
  graph.output("y", rows);
  return graph;
}

TEST(Layers, ThatHoldLoopsAreInCodeOfOneSize) {
  const Chip chip = Chip::load("tiny");
  const Executable few = compile(recurrent_stack(14), chip);
  const Executable many = compile(recurrent_stack(60), chip);
  EXPECT_EQ(few.main.cores[0].size(), many.main.cores[0].size());
  EXPECT_EQ(few.setup.cores[0].size(), many.setup.cores[0].size());

  const Outcome outcome = run(recurrent_stack(15), chip, Target::sim);
  EXPECT_EQ(outcome.outputs, run(recurrent_stack(15), chip, Target::cpu).outputs);
  std::map<std::string, int64_t> flops;
  for (const Report::Kernel& kernel : outcome.report.kernels) flops[kernel.source] += kernel.flops;
  for (int i = 0; i < 15; ++i) {
    EXPECT_EQ(flops[fmt::format("layers.{}.cell", i)], 5 * 2 * 4 * 8 * 8) << i;
  }
}

TEST(Layers, AreDescribedAsIfTheyWereWrittenOut) {
  const Chip chip = Chip::load("tiny");
  const Graph graph = stack(15);
  const Executable shared = compile(graph, chip);
  const Executable apart = written_out(graph, chip);
  ASSERT_TRUE(shares_code(shared));
  ASSERT_FALSE(shares_code(apart));
  const auto arguments = [&](std::vector<int64_t> buffers) {
    std::erase_if(buffers, [&](int64_t buffer) { return buffer > std::ssize(graph.inputs()); });
    return buffers;
  };
  const auto facts = [&](const Executable& executable) {
    std::vector<std::tuple<std::string, std::string, int64_t, std::vector<int64_t>>> all;
    all.reserve(executable.main.kernels.size());
    for (const Executable::Kernel& kernel : executable.main.kernels) {
      all.emplace_back(kernel.name, kernel.source, kernel.flops, arguments(kernel.dataflow.reads));
    }
    return all;
  };
  EXPECT_EQ(facts(shared), facts(apart));
  // The runtime prepares the weights again when one of these changes.
  const auto prepared_from = [&](const Executable& executable) {
    std::set<int64_t> all;
    for (const Executable::Kernel& kernel : executable.setup.kernels) {
      if (kernel.name.starts_with("loop") || kernel.name.starts_with("end")) continue;
      for (const int64_t buffer : arguments(kernel.dataflow.reads)) all.insert(buffer);
    }
    return all;
  };
  EXPECT_EQ(prepared_from(shared), prepared_from(apart));
}

TEST(Layers, AreCompiledAlikeFromTheirOwnMappings) {
  const Chip chip = Chip::load("tiny");
  const compiler::Compilation first = compiler::compile(stack(13), chip, {});
  EXPECT_EQ(compiler::compile(stack(13), chip, pinned(first.mappings)).executable,
            first.executable);
}

TEST(Layers, EachAdvanceAValueThatNeedsNoneOfTheirTensors) {
  enum Counter { input, weight, state };
  for (const Counter kind : {input, weight, state}) {
    Graph graph;
    const TensorType type{DType::fp32, {4, 4}};
    const Value first = kind == weight ? graph.weight("count", type) : graph.input("count", type);
    Value x = graph.input("x", type);
    Value count = first;
    for (int i = 0; i < 14; ++i) {
      const Value matrix = graph.weight(fmt::format("w{}", i), type);
      x = graph.map(MapOp::min, {graph.map(MapOp::abs, {graph.contract("mk,kn->mn", x, matrix)}),
                                 graph.constant(9, type)});
      count = graph.map(MapOp::add, {count, graph.constant(1, type)});
    }
    graph.output("y", kind == state ? x : graph.map(MapOp::add, {x, count}));
    if (kind == state) graph.update(first, count);
    EXPECT_TRUE(agrees(graph, Chip::load("tiny"))) << kind;
  }
}

TEST(Layers, ShareCodeThoughTheyReadTheOldValueOfStateOrNeverReadTheNew) {
  const Chip chip = Chip::load("tiny").replace({{"links.count", "2"}});
  const TensorType type{DType::fp32, {32, 32}};
  Graph graph;
  Value x = graph.input("x", type);
  for (int i = 0; i < 14; ++i) {
    const Value count = graph.input(fmt::format("count{}", i), type);
    graph.update(count, graph.map(MapOp::add, {count, graph.constant(1, type)}));
    graph.update(graph.input(fmt::format("seen{}", i), type), graph.map(MapOp::neg, {x}));
    for (const char* name : {"up", "down"}) {
      const Value matrix = graph.weight(fmt::format("{}{}", name, i), type);
      x = graph.map(MapOp::abs, {graph.contract("mk,kn->mn", x, matrix)});
    }
    x = graph.map(MapOp::min, {x, graph.map(MapOp::abs, {count})});
  }
  graph.output("y", x);
  for (const int64_t chips : {1, 2}) {
    EXPECT_TRUE(shares_code(compile_for(graph, chip, chips))) << chips;
    EXPECT_EQ(run(graph, chip, Target::sim, {}, chips).outputs,
              run(graph, chip, Target::cpu).outputs);
  }
}

TEST(RandomLayers, AgreeWithTheCpuAndAreTimedAlikeWithoutValues) {
  int64_t looped = 0;
  const std::vector<uint32_t> all = many_seeds(24);
  for (const uint32_t seed : all) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const int64_t chips = seed % 5 == 0 ? 2 : 1;
    const Graph graph = random_layers(seed, chips);
    const Chip chip = random_chip(seed).replace({{"links.count", "2"}});
    const Outcome real = run(graph, chip, Target::sim, {}, chips);
    EXPECT_EQ(real.outputs, run(graph, chip, Target::cpu).outputs);
    const Report given = steered_estimate(graph, chip, chips);
    if (!given.unseen_work && given.counters[arch::Counter::drawn_indices] == 0) {
      EXPECT_EQ(given.kernels, real.report.kernels);
    }
    looped += shares_code(compile_for(graph, chip, chips)) ? 1 : 0;
  }
  EXPECT_GT(looped, std::ssize(all) / 2);
}

}  // namespace
}  // namespace tilery::test
