#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

using arch::ScalarOp;

/// Stores the low 32 bits of `value` at `address`, by way of a load's fill.
void report(ProgramBuilder& code, arch::Operand value, arch::Operand address) {
  code.scalar({.op = ScalarOp::bit_and, .dst = 63, .a = value, .b = 0xffffffff});
  code.load({.signal = 1 << 30, .type = Type::int32, .end = {0}, .fill = reg(63)});
  code.store(run_of(1, address, 0, 1 << 30, 1 << 29));
  code.sync({.wait = 1 << 29, .engine = Engine::load});
}

Ints results(Rig& rig, ProgramBuilder& code, size_t count) {
  EXPECT_EQ(rig.run(code).fault, FaultCode::none);
  return rig.download(0, count);
}

TEST(Sequencer, RunsEveryScalarOperation) {
  TargetRig rig;
  ProgramBuilder code;
  for (int op = ScalarOp::add; op <= ScalarOp::shift_right; ++op) {
    code.scalar({.op = op, .dst = 5, .a = -21, .b = 2, .c = 100});
    report(code, reg(5), 4 * op);
  }
  EXPECT_EQ(results(rig, code, 10), (Ints{81, 77, 58, 79, 102, 101, 100, 102, 79, 94}));
}

TEST(Sequencer, WrapsIn64BitsAndKeepsRegisterZero) {
  TargetRig rig;
  ProgramBuilder code;
  code.scalar({.op = ScalarOp::mul, .dst = 5, .a = int64_t{3} << 40, .b = int64_t{1} << 22});
  code.scalar({.op = ScalarOp::shift_right, .dst = 5, .a = reg(5), .b = 64 + 60});
  code.set(0, 7);
  report(code, reg(5), 0);
  report(code, reg(0), 4);
  EXPECT_EQ(results(rig, code, 2), (Ints{-4, 0}));
}

TEST(Sequencer, StartsWithTheArgumentsAndItsNumber) {
  TargetRig rig(Chip::Settings{{"core.count", "2"}});
  const Code code = program([](ProgramBuilder& code) {
    code.scalar({.op = ScalarOp::mul, .dst = 9, .a = reg(4), .b = 20});
    for (int i = 0; i < 5; ++i) report(code, reg(i + 1), reg(9) + 4 * i);
    code.set(5, 99);
  });
  arch::Command launch = rig.prepare({code, code});
  launch.arguments = {11, 12, 13};
  for (int repeat = 0; repeat < 2; ++repeat) {
    ASSERT_EQ(rig.execute(launch).fault, FaultCode::none);
    EXPECT_EQ(rig.download(0, 10), (Ints{11, 12, 13, 0, 0, 11, 12, 13, 1, 0}));
  }
}

TEST(Sequencer, ReadsFourOrEightBytes) {
  TargetRig rig;
  rig.upload(64, {-5, 6});
  ProgramBuilder code;
  for (const int bytes : {4, 8}) {
    code.read({.dst = 5, .address = 64, .bytes = bytes});
    code.scalar({.op = ScalarOp::shift_right, .dst = 5, .a = reg(5), .b = 32});
    report(code, reg(5), bytes - 4);
  }
  EXPECT_EQ(results(rig, code, 2), (Ints{-1, 6}));
}

TEST(Sequencer, ReadWaitsForAStore) {
  TargetRig rig;
  ProgramBuilder code;
  report(code, 42, 64);
  code.sync({.signal = 1, .engine = Engine::store});
  code.read({.wait = 1, .dst = 5, .address = 64, .bytes = 4});
  report(code, reg(5), 0);
  EXPECT_EQ(results(rig, code, 1), Ints{42});
}

TEST(Sequencer, NestsLoopsAndStepsAfterEveryIteration) {
  TargetRig rig;
  ProgramBuilder code;
  code.loop(2, {reg(5) + 100}, [&] {
    code.loop(3, {reg(5) + 1, reg(6) + 4}, [&] { report(code, reg(5), reg(6)); });
    code.loop(-1, {reg(5) + 1000}, [&] { report(code, 0, 0); });
  });
  report(code, reg(5), reg(6));
  EXPECT_EQ(results(rig, code, 7), (Ints{0, 1, 2, 103, 104, 105, 206}));
}

TEST(Sequencer, AppliesStepsInOrder) {
  TargetRig rig;
  ProgramBuilder code;
  std::vector<arch::Operand> steps = {reg(5) + 1, reg(5) + 2, reg(0) + 4};
  steps.resize(arch::kLoopSteps, reg(6) - 1);
  code.loop(2, steps, [] {});
  report(code, reg(5), 0);
  report(code, reg(0), 4);
  report(code, reg(6), 8);
  EXPECT_EQ(results(rig, code, 3), (Ints{6, 0, -26}));
}

TEST(Sequencer, RunsCodeLongerThanItsBufferAndLoopsThatFillIt) {
  constexpr int64_t kBufferWords = 1024;
  TargetRig rig;
  ProgramBuilder code;
  for (int i = 0; i < 1001; ++i) code.set(5, reg(5) + 1);
  for (const int count : {3, 0, 2}) {
    const int64_t start = code.words();
    code.loop(count, {}, [&] {
      for (int i = 0; i < 340; ++i) code.set(5, reg(5) + 1);
    });
    ASSERT_EQ(code.words() - start, kBufferWords);
  }
  report(code, reg(5), 0);
  EXPECT_EQ(results(rig, code, 1), Ints{1001 + 5 * 340});
}

TEST(Sequencer, RunsLoopsLongerThanItsBuffer) {
  TargetRig rig;
  ProgramBuilder code;
  const auto count_in = [&](int number, int times) {
    for (int i = 0; i < times; ++i) code.set(number, reg(number) + 1);
  };
  // One word more than the buffer's 1,024.
  code.loop(3, {reg(6) + 1}, [&] { count_in(5, 340); });
  ASSERT_EQ(code.words(), 1025);
  // The inner long loop runs 0, 1 and 2 times.
  code.loop(3, {reg(7) + 1}, [&] {
    code.loop(4, {}, [&] { count_in(8, 5); });
    code.loop(reg(7), {}, [&] {
      count_in(9, 401);
      code.loop(2, {}, [&] { count_in(10, 300); });
    });
  });
  code.loop(0, {}, [&] { count_in(5, 1000); });
  for (int number = 5; number <= 10; ++number) report(code, reg(number), 4 * (number - 5));
  EXPECT_EQ(results(rig, code, 6), (Ints{3 * 340, 3, 3, 3 * 4 * 5, 3 * 401, 3 * 2 * 300}));
}

TEST(Sequencer, FetchesALongLoopOnceForEachIterationAndNothingBeyondIt) {
  constexpr int64_t kWords = 2048;
  const auto fetched = [](int64_t count) {
    ProgramBuilder code;
    while (code.words() < 64 - 3) code.scalar({});
    code.loop(count, {}, [&] {
      for (int i = 1; i < kWords; ++i) code.scalar({});
    });
    for (int i = 0; i < 500; ++i) code.scalar({});
    return TargetRig().run(code)[Counter::dram_read_bytes] / arch::kWordBytes;
  };
  const int64_t twice = fetched(2);
  EXPECT_EQ(fetched(4) - twice, 2 * kWords);
  // No more of a skipped one than the buffer held by then.
  EXPECT_LE(fetched(0), twice - 2 * kWords + 1024);
}

TEST(Sync, OrdersCoresThroughOneSignalOrABarrier) {
  TargetRig rig(Chip::Settings{{"core.count", "2"}});
  for (const int scope : {Scope::one, Scope::all}) {
    const Code producer = program([&](ProgramBuilder& code) {
      code.loop(500, {}, [] {});
      report(code, 70 + scope, 64);
      code.sync({.signal = 1, .engine = Engine::store, .give = 2, .scope = scope, .core = 1});
    });
    const Code consumer = program([](ProgramBuilder& code) {
      code.sync({.signal = 1, .engine = Engine::vector});
      code.sync({.wait = 1, .engine = Engine::load, .take = 3});
      code.load(run_of(1, 64, 0, 0, 2));
      code.store(run_of(1, 0, 0, 2));
    });
    ASSERT_EQ(rig.run({producer, consumer}).fault, FaultCode::none);
    EXPECT_EQ(rig.download(0, 1), Ints{70 + scope});
  }
}

TEST(Sync, AnInstructionWithoutWorkWaitsForItsEnginesEarlierOnes) {
  constexpr int64_t kWords = 1024;
  TargetRig rig;
  rig.upload(0, counting(kWords));
  // The load with no work takes the one count only once the load before it is over. By then the
  // store engine has had it, and gives it back.
  ProgramBuilder code;
  code.sync({.signal = 1, .engine = Engine::vector});
  code.load(run_of(kWords, 0));
  code.load(run_of(0, 0, 0, 1));
  code.loop(100, {}, [] {});
  code.sync({.wait = 1, .signal = 1, .engine = Engine::store});
  code.load(run_of(kWords, 0));
  code.load(run_of(0, -1, 1 << 29, 0, 2));
  code.store(run_of(kWords, 4 * kWords, 0, 2));
  ASSERT_EQ(rig.run(code).fault, FaultCode::none);
  EXPECT_EQ(rig.download(4 * kWords, kWords), counting(kWords));
}

TEST(Mark, RecordsCountersAfterEarlierLoadsAndDropsSlotsPastTheProfile) {
  TargetRig rig;
  ProgramBuilder code;
  code.mark(0);
  code.load(run_of(256, 0));
  code.mark(1);
  code.mark(Rig::kMarks);
  const Outcome outcome = rig.run(code);
  ASSERT_EQ(outcome.fault, FaultCode::none);
  EXPECT_EQ(outcome.marked(Counter::scratchpad_bytes), 1024);
  EXPECT_EQ(outcome.marked(Counter::dram_read_bytes), 1024);
  EXPECT_EQ(outcome.marks[2], arch::Counters{});
  EXPECT_EQ(rig.get(Register::last_mark), Rig::kMarks + 1);
}

}  // namespace
}  // namespace tilery::testing
