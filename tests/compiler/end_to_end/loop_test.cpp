#include "fails_with.hpp"
#include "harness.hpp"

namespace tilery::test {
namespace {

constexpr int64_t kWidth = 24;
const TensorType kState{DType::fp32, {2, kWidth}};
const TensorType kSquare{DType::fp32, {kWidth, kWidth}};
constexpr int64_t kStepFlops = int64_t{2} * 2 * kWidth * kWidth;

Value wrapped(Graph& graph, Value x) {
  const Value seven = graph.constant(7, {DType::int32, graph.type(x).shape});
  return graph.cast(graph.map(MapOp::rem, {graph.cast(x, DType::int32), seven}), DType::fp32);
}

/// The state times a matrix, so many times over.
Graph products_body(int64_t products) {
  Graph body;
  const Value old = body.input("state", kState);
  const Value matrix = body.map(MapOp::neg, {body.input("matrix", kSquare)});
  Value state = old;
  body.set_source("step");
  for (int64_t i = 0; i < products; ++i) {
    state = wrapped(body, body.contract("mk,kn->mn", state, matrix));
  }
  body.update(old, state);
  return body;
}

/// With a matrix for each iteration. `count` is given at run time, if at all.
Graph layers(int64_t limit, int64_t products = 1, std::optional<int64_t> count = {}) {
  Graph graph;
  LoopControl control{.limit = limit};
  if (count) {
    const Value given = graph.input("given", {DType::int32, {}});
    control.count =
        graph.map(MapOp::add, {graph.map(MapOp::sub, {given, given}),
                               graph.constant(static_cast<double>(*count), graph.type(given))});
  }
  Graph body = products_body(products);
  body.output("states", body.inputs()[0]);
  const std::vector<Value> operands = {graph.input("x", kState),
                                       graph.weight("w", {DType::fp32, {limit, kWidth, kWidth}})};
  const std::vector<Value> results = graph.loop(body, operands, control);
  graph.output("last", results[0]);
  graph.output("all", results[1]);
  return graph;
}

/// Stops after so many iterations, which it counts itself.
Graph until(int64_t iterations, int64_t products, int64_t limit = LoopControl::kMaxLimit) {
  const TensorType scalar{DType::int32, {}};
  Graph body = products_body(products);
  const Value old = body.input("done", scalar);
  const Value done = body.map(MapOp::add, {old, body.constant(1, scalar)});
  body.update(old, done);
  body.output("more",
              body.map(MapOp::lt, {done, body.constant(static_cast<double>(iterations), scalar)}));
  Graph graph;
  const std::vector<Value> operands = {graph.input("x", kState), graph.weight("w", kSquare),
                                       graph.constant(0, scalar)};
  const std::vector<Value> results = graph.loop(body, operands, {.limit = limit, .flag = "more"});
  graph.output("last", results[0]);
  graph.output("done", results[1]);
  return graph;
}

Chip small_buffer() {
  return Chip::load("tiny").replace({{"core.count", "2"}, {"core.instruction_buffer", "4 KiB"}});
}

int64_t cycles_of_kernels(const Report& report) {
  int64_t cycles = 0;
  for (const Report::Kernel& kernel : report.kernels) cycles += kernel.cycles();
  return cycles;
}

TEST(Loops, HaveTheSameCodeForAnyNumberOfIterations) {
  const Chip chip = Chip::load("edge");
  const Executable few = compile(layers(3), chip);
  const Executable many = compile(layers(300), chip);
  EXPECT_EQ(few.main.kernels.size(), many.main.kernels.size());
  // Only the copy of the stack to the output grows, by a loop over its tiles.
  EXPECT_LT(many.main.cores[0].size(), few.main.cores[0].size() * 3 / 2);
  EXPECT_EQ(few.setup.cores[0].size(), many.setup.cores[0].size());
  EXPECT_TRUE(agrees(layers(9), chip));
}

TEST(Loops, ReportEachKernelOnceWithTheIterationsThatRan) {
  const Chip chip = Chip::load("edge");
  for (const int64_t count : {-2, 0, 1, 4, 9}) {
    const Graph graph = layers(5, 1, count);
    EXPECT_TRUE(agrees(graph, chip));
    const Report report = run(graph, chip, Target::sim).report;
    EXPECT_EQ(report.flops(), std::clamp<int64_t>(count, 0, 5) * kStepFlops);
    EXPECT_EQ(report.counters[arch::Counter::matrix_macs] * 2, report.flops());
    EXPECT_EQ(std::ranges::count(report.kernels, "fp32", &Report::Kernel::matrix_type), 1);
    EXPECT_EQ(cycles_of_kernels(report), report.cycles());
    EXPECT_EQ(steered_estimate(graph, chip).kernels, report.kernels);
  }
}

TEST(Loops, OfUnknownLengthAreTimedOnceAndIncomplete) {
  const Report report = estimate(layers(5, 1, 4), Chip::load("edge"));
  EXPECT_EQ(report.flops(), kStepFlops);
  EXPECT_FALSE(report.complete());
  EXPECT_TRUE(estimate(layers(5), Chip::load("edge")).complete());
}

TEST(Loops, StopOnTheirFlagOrAtTheirLimit) {
  for (const int64_t iterations : {1, 4, 5, 21}) {
    const Outcome outcome = run(until(iterations, 1), small_buffer(), Target::sim);
    EXPECT_EQ(outcome.outputs, run(until(iterations, 1), small_buffer(), Target::cpu).outputs);
    EXPECT_EQ(outcome.outputs[1][0], static_cast<double>(iterations));
    EXPECT_EQ(outcome.report.flops(), iterations * kStepFlops);
  }
  EXPECT_EQ(run(until(21, 1, 17), small_buffer(), Target::sim).outputs[1][0], 17);
}

TEST(Loops, MayBeLongerThanTheInstructionBuffer) {
  constexpr int64_t kProducts = 7;
  const auto words = [](const Graph& graph) {
    return std::ssize(compile(graph, small_buffer()).main.cores[0]);
  };
  EXPECT_GT(words(until(2, kProducts)) - words(until(2, 1)), 4096 / arch::kWordBytes);
  EXPECT_EQ(words(until(2, kProducts, 30)), words(until(2, kProducts, 60)));
  for (const auto& [graph, runs] : {std::pair(layers(3, kProducts), 3),
                                    {layers(3, kProducts, 2), 2},
                                    {layers(3, kProducts, 0), 0},
                                    {until(2, kProducts), 2}}) {
    EXPECT_TRUE(agrees(graph, small_buffer()));
    EXPECT_EQ(run(graph, small_buffer(), Target::sim).report.flops(),
              runs * kProducts * kStepFlops);
  }
}

const TensorType kLargeState{DType::fp32, {16, 512}};

/// Each step adds up the old state's rows, and then updates it with a fixed tensor that the graph
/// computes. If it `mixes` in each row's first element, that cannot be done in place.
Graph recurrence(int64_t limit, bool mixes, std::optional<int64_t> count = {}) {
  Graph body;
  const Value old = body.input("state", kLargeState);
  Value next = body.map(MapOp::add, {old, body.input("fixed", kLargeState)});
  if (mixes) {
    next =
        body.map(MapOp::sub, {next, body.view(old, kLargeState.shape, {{0, {1, 0}}, {0, {0, 0}}})});
  }
  body.update(old, next);
  body.output("sums", body.reduce(ReduceOp::sum, old, {1}));

  Graph graph;
  LoopControl control{.limit = limit};
  if (count) control.count = graph.constant(static_cast<double>(*count), {DType::int32, {}});
  const std::vector<Value> operands = {graph.input("x", kLargeState),
                                       wrapped(graph, graph.input("y", kLargeState))};
  const std::vector<Value> results = graph.loop(body, operands, control);
  graph.output("last", results[0]);
  graph.output("sums", results[1]);
  return graph;
}

TEST(Loops, KeepTheirStateInTheScratchpads) {
  const Chip chip = Chip::load("edge");
  for (const bool mixes : {false, true}) {
    const auto moved = [&](int64_t limit) {
      const arch::Counters counters = estimate(recurrence(limit, mixes), chip).counters;
      return counters[arch::Counter::network_bytes];
    };
    // An iteration stores 64 bytes of sums, and moves none of the state's 32 KiB.
    const int64_t each = (moved(12) - moved(8)) / 4;
    EXPECT_GE(each, 64) << mixes;
    EXPECT_LT(each, 256) << mixes;
    EXPECT_TRUE(agrees(recurrence(5, mixes), chip));
    for (const int64_t count : {0, 3}) EXPECT_TRUE(agrees(recurrence(5, mixes, count), chip));
  }
}

TEST(Loops, ReadTheOldStateFirstAndSoCopyNothing) {
  const Executable executable = compile(recurrence(8, false), Chip::load("edge"));
  // Two brackets, the sums and the update.
  EXPECT_EQ(std::ranges::count(executable.main.kernels, true, &Executable::Kernel::is_looped), 4);
}

TEST(Loops, KeepTheirText) {
  for (const Graph& graph : {layers(3, 1, 2), until(2, 1)}) {
    EXPECT_TRUE(graph.to_text().starts_with("tilery graph 2\n"));
    EXPECT_EQ(Graph::parse(graph.to_text()).to_text(), graph.to_text());
  }
  EXPECT_FAILS(Graph::parse("tilery graph 2\n%0 = loop 1 () : bool[0]\nend"), "must come first");
  EXPECT_FAILS(Graph::parse("tilery graph 2\nbody\nend\nend"), "followed by its loop");
  EXPECT_FAILS(Graph::parse("tilery graph 2\nbody\nend\n%0 = loop 1 () : bool[0]\n"
                            "%1 = result 0 of %0 : bool[]\nend"),
               "has 0 results");
}

TEST(Loops, RefuseOperandsThatDoNotSuitTheBody) {
  Graph graph;
  const Value x = graph.input("x", kState);
  const Value w = graph.input("w", kSquare);
  const Value rows = graph.input("rows", {DType::fp32, {3, 2, kWidth}});
  const Graph body = products_body(1);
  EXPECT_FAILS(graph.loop(body, {x}, {}), "takes 2 operands");
  EXPECT_FAILS(graph.loop(body, {rows, w}, {.limit = 3}), "\"state\" takes fp32[2, 24], but");
  EXPECT_FAILS(graph.loop(body, {x, x}, {.limit = 3}), "or the rows of fp32[3, 24, 24]");
  EXPECT_FAILS(graph.loop(body, {x, w}, {.count = x}), "the count must be");
  EXPECT_FAILS(graph.loop(body, {x, w}, {.flag = "more"}), "no output \"more\"");
  EXPECT_FAILS(graph.loop(body, {x, w}, {.limit = -1}), "the limit is from 0");
  EXPECT_EQ(graph.nodes().size(), 3);
}

}  // namespace
}  // namespace tilery::test
