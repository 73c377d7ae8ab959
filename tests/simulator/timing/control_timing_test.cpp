// On `edge`: a 32x32 array, 64 lanes, ports of 64 bytes a cycle and requests of 256 bytes. The
// network takes 10 cycles each way, and a bank of shared SRAM 6.
#include "simulator/timing/stopwatch.hpp"

namespace tilery::testing {
namespace {

TEST(SequencerTiming, TakesACycleForEachWord) {
  const Timed timed = measure([](ProgramBuilder& code) {
    code.loop(3000, {}, [] {});  // until the engines are idle
    code.mark(2);
    code.loop(100, {reg(6) + 1}, [&] { code.set(5, 1); });
    code.mark(3);
  });
  // `loop` is 3 words, `scalar` 3, `end` 2 and `mark` 2.
  const arch::Counters span = timed.marks[3] - timed.marks[2];
  EXPECT_EQ(span[Counter::cycles], 3 + 100 * (3 + 2) + 2);
  EXPECT_EQ(span[Counter::sequencer_busy], span[Counter::cycles]);
  EXPECT_EQ(span[Counter::instructions], 1 + 100 * 2 + 1);
}

TEST(SequencerTiming, StallsForAReadAndForAFullQueue) {
  Rig rig("edge", {{"core.queue_depth", "1"}});
  ProgramBuilder code;
  code.read({.address = kSram});
  // A cycle to take its semaphores, then network 10, bank 1 + 6, network 10, port 1.
  EXPECT_EQ(rig.run(code)[Counter::sequencer_stall], 29);

  // The first sync is 3 words: it is queued at 3 and starts at 4, and its signal comes round 1 + 10
  // later. The second waits for that in the queue, so the third, decoded at 6, gets in at 16,
  // the cycle after its place is left.
  code.sync({.signal = 1, .scope = Scope::all});
  code.sync({.wait = 1});
  code.sync({});
  EXPECT_EQ(rig.run(code)[Counter::sequencer_stall], 16 - 6);
}

/// The cycles and counts from one mark to another, with the engines idle before.
arch::Counters from_idle(const Body& body) {
  const Timed timed = measure([&](ProgramBuilder& code) {
    code.loop(3000, {}, [] {});
    code.mark(2);
    body(code);
    code.mark(3);
  });
  return timed.marks[3] - timed.marks[2];
}

TEST(SequencerTiming, AProductAndASkippedLoopEachTakeACycleMore) {
  // `scalar` is 5 words here, `loop` 3 and `mark` 2.
  const arch::Counters product = from_idle([](ProgramBuilder& code) {
    code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = 2, .b = 3});
  });
  EXPECT_EQ(product[Counter::cycles], 5 + 1 + 2);
  EXPECT_EQ(product[Counter::sequencer_stall], 1);

  const arch::Counters skip =
      from_idle([](ProgramBuilder& code) { code.loop(0, {}, [&] { code.set(5, 1); }); });
  EXPECT_EQ(skip[Counter::cycles], 3 + 1 + 2);
  EXPECT_EQ(skip[Counter::fetch_stall], 1);
}

TEST(SequencerTiming, CheckingDelaysAnInstructionButNotTheNext) {
  for (const int64_t loads : {1, 4}) {
    const arch::Counters span = from_idle([&](ProgramBuilder& code) {
      for (int i = 0; i < loads; ++i) code.load({.size = {0}});
    });
    // Each is 2 words. The last is checked for 6 cycles, and takes 1 of the engine.
    EXPECT_EQ(span[Counter::cycles], 2 * loads + 6 + 1);
  }
}

TEST(SyncTiming, TakingMoreThanOneTakesACycleMore) {
  const auto elapsed = [](int amount) {
    return measure([&](ProgramBuilder& code) {
             code.sync({.signal = 1, .engine = Engine::store, .give = amount});
             code.sync({.wait = 1, .engine = Engine::matrix, .take = amount});
           })
        .elapsed();
  };
  EXPECT_EQ(elapsed(1), 1 + 1);
  EXPECT_EQ(elapsed(2), 1 + 1 + 1);
}

TEST(SyncTiming, ASignalCrossesTheNetworkOnce) {
  const auto elapsed = [](int scope) {
    return measure([&](ProgramBuilder& code) {
             code.sync({.signal = 1, .engine = Engine::store, .scope = scope});
             code.sync({.wait = 1, .engine = Engine::matrix});
           })
        .elapsed();
  };
  EXPECT_EQ(elapsed(Scope::self), 1 + 1);
  EXPECT_EQ(elapsed(Scope::all), 1 + 10 + 1);
}

}  // namespace
}  // namespace tilery::testing
