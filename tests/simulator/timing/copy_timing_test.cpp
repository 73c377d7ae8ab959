// On `edge`: a 32x32 array, 64 lanes, ports of 64 bytes a cycle and requests of 256 bytes. The
// network takes 10 cycles each way, and a bank of shared SRAM 6.
#include "simulator/timing/stopwatch.hpp"

namespace tilery::testing {
namespace {

// A request of 256 bytes to shared SRAM: network 10, bank 4 + 6, network 10, network port 4 and
// transfer port 4. A store meets the same in another order.
constexpr int64_t kRoundTrip = 38;

TEST(CopyTiming, OneRequestTakesARoundTripAndAStreamThePortsRate) {
  for (const int64_t requests : {1, 256}) {
    const auto copy = rows_of(1, 256 * requests, 0, kSram, 1 << 16);
    const Timed load = measure([&](ProgramBuilder& code) { code.load(copy); });
    const Timed store = measure([&](ProgramBuilder& code) { code.store(copy); });
    EXPECT_EQ(load.elapsed(), kRoundTrip + 4 * (requests - 1));
    EXPECT_EQ(store.elapsed(), load.elapsed());
    EXPECT_EQ(load.marked(Counter::load_busy), load.elapsed());
    EXPECT_EQ(load.marked(Counter::network_in_busy), 4 * requests);
    EXPECT_EQ(store.marked(Counter::network_out_busy), 4 * requests);
    EXPECT_EQ(store.marked(Counter::shared_sram_bytes), 256 * requests);
  }
}

TEST(CopyTiming, IsLimitedByRequestsInFlight) {
  const Body body = [](ProgramBuilder& code) { code.load(rows_of(8, 256, 256, kSram)); };
  EXPECT_EQ(measure(body, {{"core.requests_in_flight", "1"}}).elapsed(), 8 * kRoundTrip);
  EXPECT_EQ(measure(body, {{"core.requests_in_flight", "2"}}).elapsed(), 4 * kRoundTrip + 4);
}

TEST(CopyTiming, InstructionsOverlapUnlessIndexed) {
  for (const int indexed : {0, 1}) {
    const Timed timed = measure([&](ProgramBuilder& code) {
      auto copy = rows_of(1, 256, 0, kSram);
      copy.indexed = indexed;
      copy.indices = 4096;
      copy.index_limit = 1;
      for (int i = 0; i < 3; ++i) code.load(copy);
    });
    EXPECT_EQ(timed.elapsed(), indexed != 0 ? 3 * kRoundTrip : kRoundTrip + 2 * 4);
  }
}

TEST(CopyTiming, AStrideCostsARequestForEachElement) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.load({.global = kSram, .size = {1000}, .global_stride = {2}, .local_stride = {1}});
  });
  // The last leaves in cycle 999, and takes 10 + (1 + 6) + 10 + 1 + 1.
  EXPECT_EQ(timed.elapsed(), 999 + 29);
}

TEST(CopyTiming, TransposingRunsAtFullWidthAndFillingCostsThePort) {
  const Timed transposed = measure([](ProgramBuilder& code) {
    code.load(
        {.global = kSram, .size = {64, 32}, .global_stride = {1, 64}, .local_stride = {32, 1}});
  });
  EXPECT_EQ(transposed.elapsed(), kRoundTrip + 4 * 31);

  const Timed filled = measure([](ProgramBuilder& code) {
    code.load({.size = {64, 32}, .global_stride = {1}, .local_stride = {1}, .end = {0}});
  });
  EXPECT_EQ(filled.elapsed(), 4 * 32);
  EXPECT_EQ(filled.marked(Counter::network_bytes), 0);
}

TEST(CopyTiming, AnAddReadsFirstAndWaitsForAnAddToTheSameBytes) {
  const auto elapsed = [](int64_t pitch) {
    return measure([&](ProgramBuilder& code) {
             code.store({.global = kSram,
                         .size = {64, 2},
                         .global_stride = {1, pitch},
                         .local_stride = {1},
                         .add = 1});
           })
        .elapsed();
  };
  // The transfer port takes 4; the read 34, the sum 1 and the write 34.
  EXPECT_EQ(elapsed(64), 4 + 69 + 4);
  EXPECT_EQ(elapsed(0), 4 + 69 + 69);
}

TEST(CopyTiming, LoadsAndStoresShareTheTransferPort) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.load(rows_of(256, 256, 256, kSram));
    code.store(rows_of(256, 256, 256, kSram + (1 << 20), 256));
  });
  EXPECT_EQ(timed.marked(Counter::scratchpad_busy), 2 * 1024);
  EXPECT_GE(timed.elapsed(), 2 * 1024);
  EXPECT_LE(timed.elapsed(), 2 * 1024 + kRoundTrip);
  EXPECT_GT(timed.marked(Counter::scratchpad_stall), 0);
}

}  // namespace
}  // namespace tilery::testing
