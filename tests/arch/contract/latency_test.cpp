// Each figure is derived by hand for `edge`: a 32x32 array, 64 lanes, a scratchpad 256 bytes wide
// and a transfer port of 64.
#include "tilery/arch/latency.hpp"

#include <gtest/gtest.h>

#include "tilery/arch/chip.hpp"

namespace tilery::arch {
namespace {

ChipSpec edge() { return Chip::load("edge").spec(); }

TEST(Latency, AMatmulStreamsARowACycleInEachPass) {
  // 2 blocks of columns x 3 of depth = 6 passes of 100 rows.
  Matmul op{.type = Type::bf16, .n = 64, .m = {100}, .k = {70}};
  EXPECT_EQ(matmul_timing(edge(), op).stream, 600);
  EXPECT_EQ(matmul_timing(edge(), op).first_load, 32);
  op.type = Type::fp32;
  EXPECT_EQ(matmul_timing(edge(), op).stream, 2400);
  op.type = Type::int8;  // passes are 64 deep: 2 x 2 of them
  EXPECT_EQ(matmul_timing(edge(), op).stream, 400);
}

TEST(Latency, AShortPassWaitsForTheNextWeights) {
  // 4 passes of one row: three wait 32 cycles for weights, and the last takes 1.
  EXPECT_EQ(matmul_timing(edge(), {.type = Type::bf16, .n = 32, .k = {128}}).stream, 97);
}

// A vector instruction takes 15 cycles, besides its beats' turns in the lanes and its last write.
// A reduction adds one, and a sum of floats two.

TEST(Latency, FoldingFillsTheLanesWithShortRows) {
  Vector op{.size = {16, 40}, .out_stride = {1, 16}, .inputs = 1, .in_stride = {1, 16}};
  const std::vector<LaneStep> program = {{LaneOp::fadd}, {LaneOp::exp2}};  // 4 cycles a beat
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 40 * 4 + 1);
  op.fold = 2;  // a group of 8 beats, and one of 2 that waits 6 cycles for each value
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 8 * 4 + 2 + 3 * 6 + 1);
  op.in_stride[1] = 17;  // rows no longer lie as the lanes do: the first round waits for 32 reads
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 32 + 8 * 3 + 2 + 3 * 6 + 1);
  op.in_stride[0] = 2;  // one read for each element
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 640 + 3 * 6 + 1);
}

TEST(Latency, ALoneBeatWaitsOnlyForTheValuesThatItUses) {
  const Vector op{.size = {64}, .out_stride = {1}, .inputs = 2, .in_stride = {1}};
  std::vector<LaneStep> program = {
      {LaneOp::floor, 0, {0}}, {LaneOp::floor, 1, {1}}, {LaneOp::fadd, 0, {0, 1}}};
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 2 + 1 + 6 + 1);  // after two reads
  program[1].source[0] = 0;
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 2 + 6 + 6 + 1);
}

TEST(Latency, AReductionAcrossLanesPaysForItsTree) {
  // Each of 10 rows: 4 beats, then 6 levels.
  const Vector op{.size = {256, 10},
                  .reduce = Reduction::fadd,
                  .across = 1,
                  .out_stride = {0, 1},
                  .inputs = 1,
                  .in_stride = {1, 256}};
  EXPECT_EQ(vector_cycles(edge(), op, {}), 17 + 10 * (4 + 6) + 1);
}

TEST(Latency, AProductIsSummedAtABeatACycleWhileSumsComeInPairs) {
  Vector op{.size = {64, 10, 100}, .reduce = Reduction::fadd, .depth = 1, .out_stride = {1, 64}};
  const std::vector<LaneStep> program = {{LaneOp::fmul}};
  EXPECT_EQ(vector_cycles(edge(), op, program), 17 + 10 * 100 + 1);
  op.size[1] = 3;
  EXPECT_EQ(vector_cycles(edge(), op, program), 17 + 2 * 100 + (1 + 2 * 99) + 1);
}

TEST(Latency, SlowReadsHideAllButTheLastGroupsWork) {
  // Each row is a beat of 64 strided reads and a beat of one. The last group has 4 beats.
  const Vector op{.size = {65, 10}, .out_stride = {1, 65}, .inputs = 1, .in_stride = {2, 130}};
  const std::vector<LaneStep> program = {{LaneOp::recip}};
  EXPECT_EQ(vector_cycles(edge(), op, program), 15 + 10 * (64 + 1) + 2 * 6 + 1);
}

TEST(Latency, AResultIsWrittenWhileTheNextIsReduced) {
  // Each of 10 results takes 100 beats, and 64 strided writes.
  Vector op{.size = {64, 10, 100}, .reduce = Reduction::fmax, .depth = 1, .out_stride = {2, 128}};
  EXPECT_EQ(vector_cycles(edge(), op, {}), 16 + 10 * 100 + 64);
  op.size[2] = 20;
  EXPECT_EQ(vector_cycles(edge(), op, {}), 16 + 20 + 10 * 64);
}

TEST(Latency, CopiesHoldThePortByTheirStrides) {
  // 32 rows of 40 fp32: 160 bytes is 3 cycles.
  Copy op{.size = {40, 32}, .global_stride = {1, 100}, .local_stride = {1, 40}};
  EXPECT_EQ(copy_port_cycles(edge(), op), 96);
  op.local_stride = {31, 1};  // columns that overlap
  EXPECT_EQ(copy_port_cycles(edge(), op), 1280);
  op.local_stride = {32, 1};  // 40 columns of 128 bytes
  EXPECT_EQ(copy_port_cycles(edge(), op), 80);
  op.global_stride[0] = 2;
  EXPECT_EQ(copy_port_cycles(edge(), op), 1280);
}

}  // namespace
}  // namespace tilery::arch
