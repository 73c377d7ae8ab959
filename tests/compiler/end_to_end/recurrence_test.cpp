// Linear recurrences that were written as parallel scans.
#include <algorithm>
#include <cmath>
#include <random>

#include "harness.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

struct StateSpace {
  int64_t steps = 64, channels = 16, width = 4;
  bool gives_last = true;
  bool gives_readout = true;
  bool gives_states = false;
};

/// Each state is a product of far smaller tensors, and is read out by a vector for each step.
Graph state_space_graph(const StateSpace& it) {
  Graph graph;
  const Shape shape = {it.steps, it.channels, it.width};
  const auto spread = [&](const char* name, const Shape& own) {
    return graph.broadcast(graph.input(name, {DType::fp32, own}), shape);
  };
  const Value x = spread("x", {it.steps, it.channels, 1});
  // From -1 to 1, so that the states stay whole and small.
  const Value rate = graph.map(MapOp::mul, {x, spread("a", {1, it.channels, it.width})});
  const Value least = graph.map(MapOp::max, {rate, graph.constant(-1, graph.type(x))});
  const Value factors = graph.map(MapOp::min, {least, graph.constant(1, graph.type(x))});
  const Value states = parallel_scan(
      graph, factors, graph.map(MapOp::mul, {x, spread("b", {it.steps, 1, it.width})}));
  if (it.gives_states) graph.output("states", states);
  if (it.gives_readout)
    graph.output("y", graph.contract("tcn,tn->tc", states,
                                     graph.input("c", {DType::fp32, {it.steps, it.width}})));
  if (it.gives_last)
    graph.output("last", graph.view(states, {it.channels, it.width},
                                    {{it.steps - 1, {0, 0}}, {0, {1, 0}}, {0, {0, 1}}}));
  return graph;
}

bool runs_in_order(const Report& report) {
  return report.kernels.size() <= 6;  // each level of the tree takes three or more
}

TEST(Recurrences, StatesThatAreOnlyReadOutNeverLeaveTheCores) {
  const Report report =
      estimate(state_space_graph({.steps = 501, .channels = 512, .width = 16}), Chip::load("edge"));
  ASSERT_EQ(report.kernels.size(), 2);  // the second copies the last state
  EXPECT_EQ(report.kernels[0].name, "chain_0");
  // The states have 16 MB, the readout 1 MB and the last state 32 KiB.
  EXPECT_LT(report.counters[arch::Counter::dram_write_bytes], 1'200'000);
}

TEST(Recurrences, ALongAndNarrowOneStaysATree) {
  const Graph graph = state_space_graph({.steps = 8192, .channels = 1, .width = 2});
  EXPECT_FALSE(runs_in_order(estimate(graph, Chip::load("edge"))));
}

TEST(Recurrences, AgreeWithTheCpuOnRandomChips) {
  const std::vector<uint32_t> all = many_seeds(60);
  size_t in_order = 0;
  for (const uint32_t seed : all) {
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return static_cast<int64_t>(1 + random() % most); };
    const Graph graph = state_space_graph({.steps = 8 + up_to(70),
                                           .channels = up_to(20),
                                           .width = up_to(5),
                                           .gives_last = seed % 3 != 0,
                                           .gives_readout = seed % 6 != 1,
                                           .gives_states = seed % 5 == 0});
    const Chip chip = random_chip(seed);
    EXPECT_TRUE(agrees(graph, chip)) << "seed " << seed;
    in_order += runs_in_order(estimate(graph, chip)) ? 1 : 0;
  }
  EXPECT_GE(in_order, all.size() * 3 / 4);
}

TEST(Recurrences, TheFirstFactorIsNeverUsed) {
  Graph graph;
  const TensorType type{DType::fp32, {12, 8}};
  const Value ones = graph.constant(1, {DType::fp32, {11, 8}});
  const Value factors =
      graph.concatenate(std::vector{graph.constant(NAN, {DType::fp32, {1, 8}}), ones}, 0);
  graph.output("h", parallel_scan(graph, factors, graph.constant(2, type)));
  const Outcome outcome = run(graph, Chip::load("tiny"));
  EXPECT_TRUE(runs_in_order(outcome.report));
  for (size_t i = 0; i < 96; ++i) EXPECT_EQ(outcome.outputs[0][i], 2 * (1 + i / 8));
}

TEST(Recurrences, ATreeWithAnyOneNodeChangedKeepsItsOwnMeaning) {
  const Graph whole =
      state_space_graph({.steps = 7, .channels = 2, .width = 2, .gives_states = true});
  for (const uint32_t seed : many_seeds(60)) {
    const size_t changed = seed * 7 % whole.nodes().size();
    Graph graph;
    for (ir::Node node : whole.nodes()) {
      auto* map = std::get_if<ir::Map>(&node.primitive);
      auto* view = std::get_if<ir::View>(&node.primitive);
      if (graph.nodes().size() == changed) {
        if (map != nullptr) map->op = map->op == MapOp::add ? MapOp::mul : MapOp::add;
        if (view != nullptr) ++view->index[seed % view->index.size()].offset;
        if (std::holds_alternative<ir::Concatenate>(node.primitive))
          std::ranges::reverse(node.operands);
      }
      graph.append(std::move(node));
    }
    for (const auto& [name, value] : whole.outputs()) graph.output(name, value);
    EXPECT_TRUE(agrees(graph, Chip::load("tiny"))) << "node " << changed;
  }
}

}  // namespace
}  // namespace tilery::test
