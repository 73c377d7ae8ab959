// On `edge`: a 32x32 array, 64 lanes, ports of 64 bytes a cycle and requests of 256 bytes. The
// network takes 10 cycles each way, and a bank of shared SRAM 6.
#include "simulator/timing/stopwatch.hpp"

namespace tilery::testing {
namespace {

TEST(VectorTiming, TakesACycleForEachStepOfEachBeatAndWaitsForItsSemaphore) {
  const Timed timed = measure([](ProgramBuilder& code) {
    for (int i = 0; i < 5; ++i) code.sync({.signal = i == 4 ? 1 : 0, .engine = Engine::matrix});
    code.vector({.wait = 1, .size = {640}, .out_stride = {1}}, {{}, {}, {}});
  });
  // Five syncs; then 15 cycles, a group of 8 beats of 3 steps, a group of 2 that waits 6 cycles for
  // each of two values, and one to write.
  EXPECT_EQ(timed.elapsed(), 5 + 54);
  EXPECT_EQ(timed.marked(Counter::vector_busy), 54);
  EXPECT_EQ(timed.marked(Counter::vector_stall), 5);
}

TEST(VectorTiming, ReadsASharedValueOnceForEachBeat) {
  // 6 rows of 32 in beats of 4 by 16. One input has a value for each row, one for each column.
  const Timed timed = measure([](ProgramBuilder& code) {
    code.vector({.size = {32, 6},
                 .fold = 2,
                 .out = 1024,
                 .out_stride = {1, 32},
                 .inputs = 2,
                 .in_stride = {0, 1, 0, 0, 0, 1, 0}},
                {});
  });
  EXPECT_EQ(timed.marked(Counter::scratchpad_bytes), 4 * (2 * 6 + 2 * 32 + 6 * 32));
}

}  // namespace
}  // namespace tilery::testing
