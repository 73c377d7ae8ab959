// Collectives move real bytes: their results against plain loops.
#include <fmt/core.h>

#include <random>
#include <set>

#include "fails_with.hpp"
#include "seeds.hpp"
#include "shares.hpp"

namespace tilery::test {
namespace {

/// Whole numbers, small enough for any type to sum them exactly.
PerChip small_numbers(int64_t chips, int64_t elements, uint32_t seed) {
  std::mt19937 random(seed);
  PerChip values(chips, std::vector<float>(elements));
  for (std::vector<float>& own : values) {
    for (float& value : own) value = static_cast<float>(random() % 3) - 1;
  }
  return values;
}

PerChip reference(const Collective& op, const PerChip& operands) {
  const auto size = static_cast<int64_t>(operands[0].size());
  const bool has_rows = op.kind == Collective::reduce_scatter || op.kind == Collective::all_to_all;
  const bool sums = op.kind == Collective::reduce_scatter || op.kind == Collective::all_reduce;
  const int64_t length = has_rows ? size / op.chips : size;
  PerChip results(operands.size(), std::vector<float>(sums ? length : length * op.chips));
  for (int64_t chip = 0; chip < std::ssize(operands); ++chip) {
    const int64_t own = chip / op.stride % op.chips;
    for (int64_t member = 0; member < op.chips; ++member) {
      const std::vector<float>& theirs = operands[chip + (member - own) * op.stride];
      for (int64_t i = 0; i < length; ++i)
        results[chip][(sums ? 0 : member * length) + i] +=
            theirs[(has_rows ? own * length : 0) + i];
    }
  }
  return results;
}

Graph one_collective(const Collective& op, const Shape& shape, DType dtype) {
  Graph graph;
  const Value x = graph.cast(graph.input("x", {DType::fp32, shape}), dtype);
  graph.output("y", graph.cast(collective(graph, op, {x, chip_number(graph)}), DType::fp32));
  return graph;
}

TEST(Collectives, EachKindAgreesWithPlainLoopsOnEachTopology) {
  std::set<std::string> algorithms;
  for (const uint32_t seed : many_seeds(120)) {
    std::mt19937 random(seed);
    const auto pick = [&]<class T>(std::initializer_list<T> choices) {
      return choices.begin()[random() % choices.size()];
    };
    Collective op{static_cast<Collective::Kind>(seed % 4), pick({2, 3, 4, 5, 6, 8, 12}),
                  pick({1, 1, 2, 3})};
    op.working_chips = op.chips * op.stride * (op.chips * op.stride < 8 ? pick({1, 2}) : 1);
    const Chip chip = wired(Chip::load(pick({"tiny", "edge", "edge"})),
                            std::array{"ring", "torus", "switch"}[seed % 3])
                          .replace({{"core.count", pick({"1", "2", "3", "4", "5"})},
                                    {"core.queue_depth", pick({"1", "4", "16"})},
                                    {"links.switch_radix", pick({"10", "64"})},
                                    {"links.latency", pick({"0 us", "50 ns", "1 us"})},
                                    {"links.bandwidth", pick({"100 MB/s", "1 GB/s", "50 GB/s"})}});
    Shape shape = {pick({1, 3, 37, 256, 1031, 5000})};
    if (op.kind >= Collective::reduce_scatter) shape.insert(shape.begin(), op.chips);
    const DType dtype = pick({DType::fp32, DType::bf16, DType::fp16, DType::int8, DType::int64});

    const PerChip x = small_numbers(op.working_chips, TensorType{dtype, shape}.elements(), seed);
    SharesRun run;
    ASSERT_NO_THROW(run = run_shares(one_collective(op, shape, dtype), chip, {x}))
        << "seed " << seed;
    EXPECT_TRUE(run.outputs[0] == reference(op, x)) << "seed " << seed;
    for (const Report::Kernel& kernel : run.report.kernels) {
      for (const char* name : {"direct,", "one shot", "both ways", "by dimension"}) {
        if (kernel.mapping.find(name) != std::string::npos) algorithms.insert(name);
      }
    }
  }
  if (many_seeds(120).size() >= 120) {
    EXPECT_EQ(algorithms.size(), 4);
  }
}

TEST(Collectives, RingsGoByDimensionOnALargeTorus) {
  const Chip chip = wired(Chip::load("edge"), "torus")
                        .replace({{"core.count", "4"}, {"links.bandwidth", "100 MB/s"}});
  for (const auto kind :
       {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter}) {
    for (const int64_t chips : {10, 20}) {
      const Collective op{kind, chips, 1, chips};
      const Shape shape = kind == Collective::all_gather ? Shape{1031} : Shape{chips, 1031};
      const PerChip x = small_numbers(chips, TensorType{DType::fp32, shape}.elements(), kind);
      const SharesRun run = run_shares(one_collective(op, shape, DType::fp32), chip, {x});
      EXPECT_TRUE(run.outputs[0] == reference(op, x)) << kind << " " << chips;
      if (chips == 20) {
        EXPECT_THAT(run.kernel(kKindNames[kind]).mapping,
                    testing::HasSubstr("ways by dimension (4 x 5)"));
      }
    }
  }
}

TEST(Collectives, ALoneCoreGoesOneWayRoundARing) {
  const Chip chip = wired(Chip::load("tiny"), "ring").replace({{"links.bandwidth", "10 MB/s"}});
  const Collective op{Collective::all_reduce, 11, 1, 11};
  const PerChip x = small_numbers(11, 3001, 0);
  const SharesRun run = run_shares(one_collective(op, {3001}, DType::fp32), chip, {x});
  EXPECT_TRUE(run.outputs[0] == reference(op, x));
  EXPECT_THAT(run.kernel("all_reduce").mapping, testing::HasSubstr("round a ring, on 1 core"));
}

TEST(Collectives, ChipsMoreThan64ApartAreNamedTheShorterWayRound) {
  const Chip chip = wired(Chip::load("tiny"), "switch");
  for (const Collective& op : {Collective{Collective::all_gather, 128, 1, 128},
                               Collective{Collective::all_reduce, 3, 33, 99}}) {
    const PerChip x = small_numbers(op.working_chips, 5, 0);
    EXPECT_EQ(run_shares(one_collective(op, {5}, DType::fp32), chip, {x}).outputs[0],
              reference(op, x));
  }
}

// In bf16, 256 + 1 is 256. Only a wider sum reaches 260.
TEST(Collectives, AddendsThatArriveTogetherAreSummedInFp32) {
  for (const int64_t elements : {4, 40000}) {
    PerChip x(5, std::vector<float>(elements, 1));
    std::ranges::fill(x[0], 256);
    const Graph graph = one_collective({Collective::all_reduce, 5, 1, 5}, {elements}, DType::bf16);
    EXPECT_TRUE(run_shares(graph, wired(Chip::load("edge"), "switch"), {x}).outputs[0] ==
                PerChip(5, std::vector<float>(elements, 260)));
  }
}

TEST(Collectives, EveryMemberGetsTheSameBits) {
  for (const char* topology : {"ring", "torus", "switch"}) {
    for (const int64_t elements : {9, 30000}) {
      PerChip x(6, std::vector<float>(elements));
      std::mt19937 random(1);
      for (auto& own : x) std::ranges::generate(own, [&] { return 1e-3F * (random() % 99991); });
      const Graph graph =
          one_collective({Collective::all_reduce, 6, 1, 6}, {elements}, DType::fp32);
      const PerChip sums = run_shares(graph, wired(Chip::load("edge"), topology), {x}).outputs[0];
      EXPECT_EQ(std::ranges::count(sums, sums[0]), 6) << topology;
    }
  }
}

TEST(Collectives, OperandsMayLieInAnyOrder) {
  constexpr int64_t kChips = 3;
  const PerChip x = small_numbers(kChips, 4 * kChips * 5, 1);
  // `y[i][j][k]` is `x[first + j][i][k]`, or `x[first][i][k]` if it is broadcast.
  for (const auto& [first, rows, step] : {std::array{0, 4, 1}, {1, 2, 1}, {2, 3, 0}, {3, 1, 0}}) {
    PerChip viewed(kChips);
    for (int64_t chip = 0; chip < kChips; ++chip) {
      for (int64_t at = 0; at < kChips * rows * 5; ++at) {
        const int64_t row = first + step * (at / 5 % rows);
        viewed[chip].push_back(x[chip][(row * kChips + at / 5 / rows) * 5 + at % 5]);
      }
    }
    Graph graph;
    const Value y = graph.view(graph.input("x", {DType::fp32, {4, kChips, 5}}), {kChips, rows, 5},
                               {{first, {0, step, 0}}, {0, {1, 0, 0}}, {0, {0, 0, 1}}});
    const Value number = chip_number(graph);
    std::vector<PerChip> expected;
    for (uint8_t kind = 0; kind <= Collective::all_to_all; ++kind) {
      const Collective op{static_cast<Collective::Kind>(kind), kChips, 1, kChips};
      graph.output(fmt::format("y{}", kind), collective(graph, op, {y, number}));
      expected.push_back(reference(op, viewed));
    }
    EXPECT_EQ(run_shares(graph, wired(Chip::load("tiny"), "ring"), {x}).outputs, expected) << first;
  }
}

TEST(Collectives, ThoseOfWeightsRunInTheSetUpProgram) {
  const Collective op{Collective::all_reduce, 3, 1, 3};
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {50}});
  const Value w = graph.weight("w", {DType::fp32, {50}});
  const Value sum = collective(graph, op, {w, chip_number(graph)});
  graph.output("y", graph.map(MapOp::add, {x, sum}));
  const PerChip weights = small_numbers(3, 50, 2);
  const SharesRun run = run_shares(graph, wired(Chip::load("edge"), "switch"),
                                   {PerChip(3, std::vector<float>(50)), weights});
  EXPECT_EQ(run.outputs[0], reference(op, weights));
  EXPECT_EQ(run.report.counters[arch::Counter::link_bytes], 0);
}

// Collectives keep the chip's number in the register where such code finds the core's.
TEST(Collectives, HandWrittenCodeMayLieBetweenThem) {
  constexpr const char* kCopy = R"(
let share = result_elements / cores
scalar op=mul dst=20 a=r4 b=4*share c=arg0
scalar op=mul dst=21 a=r4 b=4*share c=result
load signal=s8 global=r20 size=share global_stride=1 local_stride=1
store wait=s8 global=r21 size=share global_stride=1 local_stride=1
)";
  const Collective op{Collective::all_to_all, 3, 1, 3};
  const TensorType type{DType::fp32, {3, 1024}};
  Graph graph;
  const Value given = graph.input("x", type);
  const Value number = chip_number(graph);
  const Value copy = graph.custom({"copy", kCopy}, {collective(graph, op, {given, number})}, type);
  graph.output("y", collective(graph, op, {copy, number}));
  const PerChip x = small_numbers(3, type.elements(), 6);
  EXPECT_TRUE(run_shares(graph, wired(Chip::load("edge"), "ring"), {x}).outputs[0] == x);
}

// Three stages of two chips take three microbatches. Each stage sums over its pair twice, while the
// others are at other collectives, and a last all-reduce gives every stage the sum of them all.
TEST(Collectives, APipelinesStagesDriftApartWithoutMistakingSignals) {
  constexpr int64_t kChips = 6;
  constexpr int64_t kBatches = 3;
  const Collective in_stage{Collective::all_reduce, 2, 1, kChips};
  const auto over_stages = [](Collective::Kind kind) { return Collective{kind, 3, 2, kChips}; };
  for (const int64_t width : {7, 3001}) {
    Graph body;
    const Value given = body.input("x", {DType::fp32, {width}});
    const Value own_number = chip_number(body);
    const Value received = collective(body, over_stages(Collective::receive), {given, own_number});
    Value value = received;
    for (int layer = 0; layer < 2; ++layer) {
      value = body.map(MapOp::add, {collective(body, in_stage, {value, own_number}), given});
    }
    body.output("y",
                collective(body, over_stages(Collective::send), {value, own_number, received}));
    Graph graph;
    const Value all = graph.input("x", {DType::fp32, {kBatches, width}});
    const Value number = chip_number(graph);
    const Value results = graph.loop(body, {all, number}, {.limit = kBatches})[0];
    graph.output("y", collective(graph, over_stages(Collective::all_reduce), {results, number}));

    const PerChip x = small_numbers(kChips, kBatches * width, 3);
    PerChip stages = x;
    for (int64_t first = 0; first < kChips; first += 2) {
      for (int64_t i = 0; i < kBatches * width; ++i) {
        const int64_t from = std::max<int64_t>(first - 2, 0);
        std::array pair = {stages[from][i], stages[from + 1][i]};
        for (int layer = 0; layer < 2; ++layer) {
          pair = {pair[0] + pair[1] + x[first][i], pair[0] + pair[1] + x[first + 1][i]};
        }
        std::tie(stages[first][i], stages[first + 1][i]) = std::tuple(pair[0], pair[1]);
      }
    }
    for (const char* topology : {"ring", "torus", "switch"}) {
      EXPECT_TRUE(run_shares(graph, wired(Chip::load("edge"), topology), {x}).outputs[0] ==
                  reference(over_stages(Collective::all_reduce), stages))
          << topology << " " << width;
    }
  }
}

TEST(Collectives, AProductScattersItsTilesAsItMakesThem) {
  constexpr int64_t kDepth = 128;
  constexpr int64_t kColumns = 520;
  for (const auto& [topology, chips, rows, gather] : {std::tuple{"switch", 4, 64, "direct"},
                                                      {"switch", 3, 53, "direct"},
                                                      {"ring", 7, 111, "round"},
                                                      {"torus", 2, 40, "direct"}}) {
    const Collective op{Collective::all_reduce, chips, 1, chips};
    Graph graph;
    const Value x = graph.input("x", {DType::fp32, {rows, kDepth}});
    const Value w = graph.weight("w", {DType::fp32, {kDepth, kColumns}});
    const Value number = chip_number(graph);
    graph.output("y", collective(graph, op, {graph.contract("mk,kn->mn", x, w), number}));

    const PerChip left = small_numbers(chips, rows * kDepth, 4);
    const PerChip right = small_numbers(chips, kDepth * kColumns, 5);
    PerChip products(chips, std::vector<float>(rows * kColumns));
    for (int64_t chip = 0; chip < chips; ++chip) {
      for (int64_t at = 0; at < rows * kColumns; ++at) {
        const float* row = &left[chip][at / kColumns * kDepth];
        const float* column = &right[chip][at % kColumns];
        for (int64_t k = 0; k < kDepth; ++k) products[chip][at] += row[k] * column[k * kColumns];
      }
    }
    const Chip chip = wired(Chip::load("edge"), topology)
                          .replace({{"links.bandwidth", "4 GB/s"},
                                    {"links.latency", "50 ns"},
                                    {"core.matrix.columns", "8"},
                                    {"core.accumulators.size", "8 KiB"}});
    const SharesRun run = run_shares(graph, chip, {left, right});
    EXPECT_TRUE(run.outputs[0] == reference(op, products)) << topology << " " << chips;
    EXPECT_THAT(run.kernel("all_reduce").mapping,
                testing::HasSubstr(std::string("scattered by the product, gathered ") + gather));
  }
}

TEST(Collectives, MalformedOnesAreRefusedByName) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {3, 4}});
  const Value number = chip_number(graph);
  EXPECT_FAILS(collective(graph, {Collective::all_reduce, 3, 2, 8}, {x, number}), "8 working");
  EXPECT_FAILS(collective(graph, {Collective::all_to_all, 2, 1, 2}, {x, number}), "a row for each");
  EXPECT_FAILS(collective(graph, {Collective::all_gather, 2, 1, 2}, {x, x}), "one int32");
  graph.output("y", collective(graph, {Collective::receive, 2, 1, 2}, {x, number}));
  EXPECT_FAILS(compile_share(graph, Chip::load("server"), 2), "no result depends on a send");
}

}  // namespace
}  // namespace tilery::test
