// On `edge`: a 32x32 array, 64 lanes, ports of 64 bytes a cycle and requests of 256 bytes. The
// network takes 10 cycles each way, and a bank of shared SRAM 6.
#include "simulator/timing/stopwatch.hpp"

namespace tilery::testing {
namespace {

// A request of 256 bytes to shared SRAM: network 10, bank 4 + 6, network 10, network port 4 and
// transfer port 4. A store meets the same in another order.
constexpr int64_t kRoundTrip = 38;
// The request is cut in the cycle after the start, and its slot is read a cycle before it is used.
constexpr int64_t kLoad = kRoundTrip + 2;
// A store's piece also takes a cycle to reach the transfer port and one to reach its slot, and the
// last answer one to count.
constexpr int64_t kStore = kRoundTrip + 5;
// An index is read, arrives, is multiplied, added and checked, and its row is made and cut.
constexpr int64_t kIndex = 7;

TEST(CopyTiming, OneRequestTakesARoundTripAndAStreamThePortsRate) {
  for (const int64_t requests : {1, 256}) {
    const auto copy = rows_of(1, 256 * requests, 0, kSram, 1 << 16);
    const Timed load = measure([&](ProgramBuilder& code) { code.load(copy); });
    const Timed store = measure([&](ProgramBuilder& code) { code.store(copy); });
    EXPECT_EQ(load.elapsed(), kLoad + 4 * (requests - 1));
    EXPECT_EQ(store.elapsed(), kStore + 4 * (requests - 1));
    EXPECT_EQ(load.marked(Counter::load_busy), load.elapsed());
    EXPECT_EQ(load.marked(Counter::network_in_busy), 4 * requests);
    EXPECT_EQ(store.marked(Counter::network_out_busy), 4 * requests);
    EXPECT_EQ(store.marked(Counter::shared_sram_bytes), 256 * requests);
  }
}

TEST(CopyTiming, IsLimitedByRequestsInFlight) {
  const Body body = [](ProgramBuilder& code) { code.load(rows_of(8, 256, 256, kSram)); };
  EXPECT_EQ(measure(body, {{"core.requests_in_flight", "1"}}).elapsed(), kLoad + 7 * kRoundTrip);
  EXPECT_EQ(measure(body, {{"core.requests_in_flight", "2"}}).elapsed(),
            kLoad + 3 * kRoundTrip + 4);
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
    EXPECT_EQ(timed.elapsed(), indexed != 0 ? 3 * (kIndex + kLoad) : kLoad + 2 * 4);
  }
}

TEST(CopyTiming, AStrideCostsARequestForEachElement) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.load({.global = kSram, .size = {1000}, .global_stride = {2}, .local_stride = {1}});
  });
  // The last leaves in cycle 1000, and takes 10 + (1 + 6) + 10 + 1, 1 in its slot and 1 in the
  // port.
  EXPECT_EQ(timed.elapsed(), 1000 + 30);
}

TEST(CopyTiming, AWordOfIndicesCostsACycle) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.load({.global = kSram,
               .size = {1, 1, 1, 1, 64},
               .local_stride = {0, 0, 0, 0, 1},
               .indexed = 1,
               .indices = 4096,
               .index_limit = 1});
  });
  // A word holds 16, so three more are read on the way.
  EXPECT_EQ(timed.elapsed(), kIndex + 64 + 3 + 30);
  EXPECT_EQ(timed.marked(Counter::scratchpad_busy), 64 + 4);
}

TEST(CopyTiming, WordsEndAtAlignedGlobalAddressesAndFillSharesThem) {
  const auto port_cycles = [](int64_t offset, int64_t begin, int64_t end) {
    auto copy = rows_of(1, 128, 0, kSram + offset);
    copy.begin[0] = begin;
    copy.end[0] = end;
    return measure([&](ProgramBuilder& code) { code.load(copy); }).marked(Counter::scratchpad_busy);
  };
  EXPECT_EQ(port_cycles(0, 0, 128), 2);
  EXPECT_EQ(port_cycles(1, 0, 128), 3);
  EXPECT_EQ(port_cycles(0, 3, 100), 2);
}

TEST(CopyTiming, TransposingRunsAtFullWidthOneStripBehind) {
  // Each 16 rows are a strip, which takes 64 cycles to come in and 64 to go out.
  for (const int64_t strips : {1, 8}) {
    const arch::CopyFields<arch::Operand> copy{.global = kSram,
                                               .size = {64, 16 * strips},
                                               .global_stride = {1, 64},
                                               .local_stride = {16 * strips, 1}};
    const Timed load = measure([&](ProgramBuilder& code) { code.load(copy); });
    const Timed store = measure([&](ProgramBuilder& code) { code.store(copy); });
    EXPECT_EQ(load.elapsed(), kLoad - 4 + 64 * strips + 1 + 64);
    // A store's half of the transposer idles for a cycle after it is filled, and one before.
    EXPECT_EQ(store.elapsed(), kStore - 4 + 64 + 1 + 64 * strips + 2 * ((strips - 1) / 2));
    EXPECT_EQ(load.marked(Counter::scratchpad_busy), 64 * strips);
    EXPECT_EQ(store.marked(Counter::scratchpad_busy), 64 * strips);
  }
}

TEST(CopyTiming, AStoreWhoseRowsOverlapIsNotTransposed) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.store(
        {.global = kSram, .size = {64, 16}, .global_stride = {1, 63}, .local_stride = {16, 1}});
  });
  EXPECT_EQ(timed.marked(Counter::scratchpad_busy), 64 * 16);
}

TEST(CopyTiming, FillingCostsThePortAndSkippingNothing) {
  arch::CopyFields<arch::Operand> copy{
      .global = kSram, .size = {64, 32}, .global_stride = {1}, .local_stride = {1}, .end = {0}};
  const Timed filled = measure([&](ProgramBuilder& code) { code.load(copy); });
  // The first row is cut, takes its slot and leaves it.
  EXPECT_EQ(filled.elapsed(), 3 + 4 * 32);
  EXPECT_EQ(filled.marked(Counter::network_bytes), 0);

  copy.end = {64, 1, 1, 1, 1};
  const Timed skipped = measure([&](ProgramBuilder& code) { code.store(copy); });
  EXPECT_EQ(skipped.elapsed(), kStore);
  EXPECT_EQ(skipped.marked(Counter::scratchpad_bytes), 256);
}

TEST(CopyTiming, AnAddReadsFirstAndWaitsForAWriteToTheSameBytes) {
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
  // The read leaves in cycle 1 and takes 34, the sum 1 + 3 and the write 34. The end is 1 later.
  EXPECT_EQ(elapsed(64), 1 + 72 + 4 + 1);
  EXPECT_EQ(elapsed(0), 1 + 72 + 72 + 1);

  const Timed after_plain = measure([](ProgramBuilder& code) {
    code.store(rows_of(1, 256, 0, kSram));
    code.store(
        {.global = kSram, .size = {64}, .global_stride = {1}, .local_stride = {1}, .add = 1});
  });
  EXPECT_EQ(after_plain.elapsed(), kStore + 72);
}

TEST(CopyTiming, LoadsAndStoresShareTheTransferPort) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.load(rows_of(256, 256, 256, kSram));
    code.store(rows_of(256, 256, 256, kSram + (1 << 20), 256));
  });
  EXPECT_EQ(timed.marked(Counter::scratchpad_busy), 2 * 1024);
  EXPECT_GE(timed.elapsed(), 2 * 1024);
  EXPECT_LE(timed.elapsed(), 2 * 1024 + kStore);
  EXPECT_GT(timed.marked(Counter::scratchpad_stall), 0);
}

}  // namespace
}  // namespace tilery::testing
