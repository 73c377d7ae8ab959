#include "tilery/compiler/roll.hpp"
#include "harness.hpp"
#include "scratch_folder.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::test {
namespace {

enum class Gives { last, stack, assignments, third_too };

/// `state = (state @ w + x[:, step]) % 7`, written out as tracing would.
Graph traced_steps(int64_t steps, Gives gives) {
  const Shape shape = {3, 5};
  const Shape all = {3, steps, 5};
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, all});
  const Value w = graph.weight("w", {DType::fp32, {5, 5}});
  Value state = graph.input("state", {DType::fp32, shape});
  Value assigned = graph.constant(0, {DType::fp32, all});
  std::vector<Value> states;
  for (int64_t step = 0; step < steps; ++step) {
    const Value product = graph.contract("mk,kn->mn", state, w);
    const Value row = graph.view(x, shape, {{0, {1, 0}}, {steps - 1 - step, {0, 0}}, {0, {0, 1}}});
    const Value sum = graph.cast(graph.map(MapOp::add, {product, row}), DType::int32);
    state =
        graph.cast(graph.map(MapOp::rem, {sum, graph.constant(7, graph.type(sum))}), DType::fp32);
    states.push_back(state);
    const TensorType line{DType::int32, {steps}};
    const Value is_here = graph.map(
        MapOp::eq, {graph.iota(0, line), graph.constant(static_cast<double>(step), line)});
    const Value mask = graph.view(is_here, all, {{0, {0, 1, 0}}});
    const Value spread = graph.view(state, all, {{0, {1, 0, 0}}, {0, {0, 0, 1}}});
    assigned = graph.map(MapOp::select, {mask, spread, assigned});
  }
  graph.output("last", state);
  if (gives == Gives::assignments) graph.output("all", assigned);
  if (gives == Gives::third_too) graph.output("third", states[2]);
  if (gives == Gives::stack) {
    for (Value& each : states) each = graph.reshape(each, {3, 5, 1});
    graph.output("all", graph.concatenate(states, 2));
  }
  return graph;
}

Graph rolled_form(const Graph& graph) {
  std::optional<compiler::Rolled> rolled = compiler::roll_steps(graph);
  if (!rolled) throw Error("the steps were not rolled");
  return std::move(rolled->graph);
}

TEST(Rolling, KeepsTheValuesAndTheFlopsInCodeOfOneSize) {
  const Chip chip = Chip::load("tiny");
  for (const Gives gives : {Gives::last, Gives::stack, Gives::assignments}) {
    const Graph graph = traced_steps(20, gives);
    const Graph rolled = rolled_form(graph);
    EXPECT_EQ(run(rolled, chip, Target::sim).outputs, run(graph, chip, Target::cpu).outputs);
    EXPECT_EQ(estimate(rolled, chip).flops(), 20 * 2 * 3 * 5 * 5);
    EXPECT_EQ(rolled.nodes().size(), rolled_form(traced_steps(40, gives)).nodes().size());
  }
}

TEST(Rolling, LeavesFewStepsAndThoseThatAreNeededLater) {
  EXPECT_FALSE(compiler::roll_steps(traced_steps(8, Gives::stack)));
  EXPECT_FALSE(compiler::roll_steps(traced_steps(20, Gives::third_too)));
}

TEST(Rolling, IsChosenOnlyIfItIsNoSlowerAndMappingsDoNotSayOtherwise) {
  const Chip chip = Chip::load("tiny");
  const ScratchFolder folder;
  const auto pinned = [&](const Graph& graph, const Graph& named) {
    const std::string path = folder / "steps.mappings";
    arch::write_file(path, "tilery mappings 1\ngraph " + compiler::graph_id(named), "mappings");
    return run(graph, chip, Target::sim, {.mappings = path}).report;
  };
  for (const Gives gives : {Gives::last, Gives::stack}) {
    const Graph graph = traced_steps(20, gives);
    const Report written_out = pinned(graph, graph);
    const Report rolled = pinned(graph, rolled_form(graph));
    EXPECT_GE(written_out.kernels.size(), 20);
    EXPECT_LT(rolled.kernels.size(), 20);
    EXPECT_LE(run(graph, chip, Target::sim).report.cycles(), written_out.cycles());
  }
}

}  // namespace
}  // namespace tilery::test
