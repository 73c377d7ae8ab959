// How long collectives take on `server`: against formulas derived by hand, and against the
// planner's prices.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "price/collectives.hpp"
#include "shares.hpp"

namespace tilery::test {
namespace {

constexpr int64_t kKiB = 1 << 10;
constexpr int64_t kMiB = 1 << 20;

/// One collective of `bytes` of bf16, in shared SRAM if there is room. A few microseconds of other
/// work come before it, as in any model.
Graph timed_graph(const Collective& op, int64_t bytes) {
  const int64_t rows = op.kind == Collective::all_gather ? 1 : op.chips;
  Graph graph;
  const Value x = graph.input("x", {DType::bf16, {rows, bytes / 2 / op.chips}});
  const Value seed = graph.input("seed", {DType::int32, {}});
  const Value number = chip_number(graph);
  const TensorType many{DType::int32, {64, 1 << 16}};
  const Value rest =
      graph.map(MapOp::rem, {graph.broadcast(seed, many.shape),
                             graph.map(MapOp::add, {graph.iota(1, many), graph.iota(0, many)})});
  graph.output("other", graph.reduce(ReduceOp::sum, rest, {1}));
  std::vector operands = {graph.map(MapOp::neg, {x}), number};
  if (op.kind == Collective::send) {
    operands.push_back(
        collective(graph, {Collective::receive, op.chips, op.stride, op.working_chips}, operands));
  }
  graph.output("y", graph.map(MapOp::neg, {collective(graph, op, operands)}));
  return graph;
}

double microseconds(int64_t cycles) { return static_cast<double>(cycles) / 1500; }

/// Of a `send`, the time is that for which the last stage waits in its `receive`.
double simulated(const Collective& op, int64_t bytes, const Chip& chip) {
  const SharesRun run = time_shares(timed_graph(op, bytes), chip, op.working_chips);
  const auto kind = op.kind == Collective::send ? Collective::receive : op.kind;
  return microseconds(run.kernel(kKindNames[kind]).cycles());
}

// In microseconds. A link carries 200 GB/s, with 16 bytes of header for each 512.
double on_a_link(double bytes) { return bytes * 528 / 512 / 200e3; }
constexpr double kLink = 1;
constexpr double kSwitch = 0.1;
// A load, a store and a signal on one chip, and the write, the signal and a barrier on the other,
// cross a network of 30 cycles 10 times. With their instructions, that is about 450 cycles.
constexpr double kChips = 0.3;

struct Derived {
  Collective::Kind kind;
  int64_t bytes;
  double time;
};

void expect_times(const Chip& chip, int64_t chips, const std::vector<Derived>& cases,
                  double tolerance) {
  for (const auto& [kind, bytes, time] : cases) {
    const int64_t members = kind == Collective::send ? 2 : chips;
    const double took = simulated({kind, members, 1, chips}, bytes, chip);
    const std::string name = fmt::format("{} of {} KiB on a {} of {}", kKindNames[kind],
                                         bytes / kKiB, chip.spec().links.topology, chips);
    fmt::print("{}: {:.2f} us, and {:.2f} by hand\n", name, took, time);
    EXPECT_NEAR(took, time, tolerance * time) << name;
  }
}

/// The first stage of a pipeline copies its own operand, at 256 bytes a cycle on each of 8 cores.
double first_stage(int64_t bytes) { return microseconds(bytes / 256 / 8); }

// Both of a chip's links carry all but its own block, straight to the others.
TEST(CollectiveTimes, OnASwitch) {
  const auto step = [](double bytes) { return on_a_link(bytes) / 2 + kLink + kSwitch + kChips; };
  const double others = 7.0 / 8 * 4 * kMiB;
  expect_times(wired(Chip::load("server"), "switch", 2), 8,
               {{Collective::all_reduce, 16 * kKiB, step(7 * 16 * kKiB)},
                {Collective::all_reduce, 4 * kMiB, 2 * step(others)},
                {Collective::all_gather, 4 * kMiB, step(others)},
                {Collective::reduce_scatter, 4 * kMiB, step(others)},
                {Collective::all_to_all, 4 * kMiB, step(others)},
                {Collective::send, 2 * kMiB, first_stage(2 * kMiB) + step(2 * kMiB)}},
               0.15);
}

TEST(CollectiveTimes, ASecondTierAddsACableAndTwoSwitches) {
  const Chip chip = wired(Chip::load("server"), "switch", 2);
  for (const int64_t bytes : {16 * kKiB, 2 * kMiB}) {
    const Collective op{Collective::all_to_all, 8, 1, 8};
    EXPECT_NEAR(simulated(op, bytes, chip.replace({{"links.switch_radix", "4"}})) -
                    simulated(op, bytes, chip),
                kLink + 2 * kSwitch, 0.1);
  }
}

// Large blocks go round both ways, and hide the latency of all hops but one. Small ones go straight
// to the furthest chip, 4 hops away. In an all-to-all, a block crosses N / 4 links on average.
TEST(CollectiveTimes, OnARing) {
  const double half = on_a_link(7.0 / 8 * 8 * kMiB) / 2 + kLink + kChips;
  expect_times(
      wired(Chip::load("server"), "ring", 2), 8,
      {{Collective::all_reduce, 16 * kKiB, on_a_link(4 * 16 * kKiB) + 4 * kLink + kChips},
       {Collective::all_reduce, 8 * kMiB, 2 * half},
       {Collective::all_gather, 8 * kMiB, half},
       {Collective::reduce_scatter, 8 * kMiB, half},
       {Collective::all_to_all, 8 * kMiB, on_a_link(8 * kMiB) + 4 * kLink + kChips},
       {Collective::send, 2 * kMiB, first_stage(2 * kMiB) + on_a_link(2 * kMiB) + kLink + kChips}},
      0.15);
}

// On 4 x 4 chips, half of the tensor goes along the rows first, and half along the columns, so all
// four links are busy. The second step moves a quarter as much, and waits for each of its 3 hops.
TEST(CollectiveTimes, OnATorus) {
  const double half = on_a_link(15.0 / 16 * 8 * kMiB) / 4 + 4 * (kLink + kChips);
  expect_times(
      wired(Chip::load("server"), "torus"), 16,
      {{Collective::all_reduce, 16 * kKiB, on_a_link(8 * 16 * kKiB) + 4 * kLink + kChips},
       {Collective::all_reduce, 8 * kMiB, 2 * half},
       {Collective::all_gather, 8 * kMiB, half},
       {Collective::reduce_scatter, 8 * kMiB, half},
       {Collective::all_to_all, 4 * kMiB, on_a_link(4 * kMiB) / 2 + 4 * kLink + kChips},
       {Collective::send, 2 * kMiB, first_stage(2 * kMiB) + on_a_link(2 * kMiB) + kLink + kChips}},
      0.15);
}

TEST(CollectiveTimes, ThePlannersPricesAreNearTheSimulators) {
  for (const char* topology : {"switch", "ring", "torus"}) {
    const Chip chip = wired(Chip::load("server"), topology, topology[0] == 't' ? 4 : 2);
    for (const auto& [op, bytes] : std::vector<std::pair<Collective, int64_t>>{
             {{Collective::all_reduce, 2, 1, 2}, 16 * kKiB},
             {{Collective::all_reduce, 6, 1, 6}, 384 * kKiB},
             {{Collective::all_reduce, 6, 1, 6}, 6 * kMiB},
             {{Collective::all_reduce, 16, 1, 16}, 512 * kKiB},
             {{Collective::all_reduce, 4, 3, 12}, 512 * kKiB},
             {{Collective::all_gather, 3, 1, 9}, 3 * kMiB},
             {{Collective::all_gather, 12, 1, 12}, 24 * kKiB},
             {{Collective::reduce_scatter, 5, 1, 5}, 640 * kKiB},
             {{Collective::all_to_all, 12, 1, 12}, 768 * kKiB}}) {
      const double price = compiler::collective_cycles(op, bytes, chip.spec()) / 1500;
      const double took = simulated(op, bytes, chip);
      EXPECT_NEAR(price, took, 0.1 * took) << topology << ", " << kKindNames[op.kind] << " of "
                                           << bytes << " bytes among " << op.chips;
    }
  }
}

TEST(CollectiveTimes, SlowLinksAreTheBottleneckOnEachTopology) {
  const Graph graph = timed_graph({Collective::all_reduce, 4, 1, 4}, kMiB);
  for (const char* topology : {"switch", "ring", "torus"}) {
    for (const auto& [key, value] :
         {std::pair{"links.bandwidth", "1 GB/s"}, std::pair{"links.latency", "1 ms"}}) {
      const Chip chip = wired(Chip::load("server"), topology).replace({{key, value}});
      EXPECT_EQ(time_shares(graph, chip, 4).report.bound(), "link") << topology << " " << key;
    }
  }
}

/// A product in bf16, summed over the chips.
Value summed_product(Graph& graph, Value x, Value w, const Collective& op, Value number,
                     bool is_output = false) {
  const Value product = graph.cast(graph.contract("mk,kn->mn", x, w), DType::bf16);
  if (is_output) graph.output("addend", product);
  return collective(graph, op, {product, number});
}

TEST(CollectiveTimes, AProductHidesTheFirstHalfOfItsAllReduce) {
  const Chip chip = wired(Chip::load("server"), "switch", 2);
  const Collective op{Collective::all_reduce, 4, 1, 4};
  constexpr int64_t kBytes = 1024 * 4096 * 2;
  // An addend that is also a result must stay on its chip.
  const auto run = [&](bool is_output) {
    Graph graph;
    const Value x = graph.input("x", {DType::bf16, {1024, 2048}});
    const Value w = graph.weight("w", {DType::bf16, {2048, 4096}});
    const Value number = chip_number(graph);
    graph.output("y", graph.map(MapOp::neg, {summed_product(graph, x, w, op, number, is_output)}));
    return time_shares(graph, chip, 4);
  };
  const SharesRun apart = run(true);
  const SharesRun together = run(false);
  const auto time = [](const SharesRun& each, const char* kind) {
    return microseconds(each.kernel(kind).cycles());
  };
  fmt::print("apart: {:.1f} + {:.1f} us; overlapped: {:.1f} + {:.1f}\n", time(apart, "contract"),
             time(apart, "all_reduce"), time(together, "contract"), time(together, "all_reduce"));
  const double half = on_a_link(3.0 / 4 * kBytes) / 2;
  EXPECT_GT(time(apart, "all_reduce"), 2 * half);
  const double added =
      time(together, "contract") + time(together, "all_reduce") - time(apart, "contract");
  EXPECT_LT(added, time(apart, "all_reduce") - 0.7 * half);
  const double product =
      2.0 * 1024 * 2048 * 4096 / chip.spec().peak_flops(arch::Type::bf16) * 1.5e9;
  EXPECT_NEAR(compiler::collective_cycles_after_product(op, kBytes, product, chip.spec()) / 1500,
              added, 0.15 * added);
}

// The second product begins with weights that crossed DRAM while the chips waited for each other.
TEST(CollectiveTimes, WeightsArePrefetchedDuringAnAllReduce) {
  const Chip chip =
      wired(Chip::load("server"), "switch", 2).replace({{"shared_sram.size", "4 MiB"}});
  Graph graph;
  const Value x = graph.input("x", {DType::bf16, {32, 1024}});
  const Value down = graph.weight("down", {DType::bf16, {1024, 8192}});
  const Value up = graph.weight("up", {DType::bf16, {8192, 1024}});
  const Value number = chip_number(graph);
  const Value sum = summed_product(graph, x, down, {Collective::all_reduce, 8, 1, 8}, number);
  graph.output("y", graph.contract("mk,kn->mn", graph.map(MapOp::abs, {sum}), up));
  const SharesRun run = time_shares(graph, chip, 8);
  const Report::Kernel& all_reduce = run.kernel("all_reduce");
  EXPECT_LT(microseconds(all_reduce.cycles()), 6);
  EXPECT_GT(all_reduce.counters[arch::Counter::dram_read_bytes] / 8, 5 * kMiB);
  const double streaming = 8192 * 1024 * 2 / chip.spec().dram_bandwidth() * 1e6;
  EXPECT_LT(microseconds(run.report.kernels.back().cycles()), streaming);
}

}  // namespace
}  // namespace tilery::test
