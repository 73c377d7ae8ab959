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
  // Network 10, bank 1 + 6, network 10, port 1.
  EXPECT_EQ(rig.run(code)[Counter::sequencer_stall], 28);

  // The first sync is 3 words: it is queued at 3 and starts at 4, and its signal comes round 1 + 10
  // later. The second waits for that in the queue, so the third, decoded at 6, gets in at 15.
  code.sync({.signal = 1, .scope = Scope::all});
  code.sync({.wait = 1});
  code.sync({});
  EXPECT_EQ(rig.run(code)[Counter::sequencer_stall], 15 - 6);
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
