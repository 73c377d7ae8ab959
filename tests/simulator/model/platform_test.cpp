#include <random>
#include <thread>

#include "simulator/rig.hpp"

namespace tilery::testing {
namespace {

using Wake = arch::Bus::Wake;

/// Double-buffered tiles through every engine, on a core's own part of DRAM.
Code pipeline(int64_t tiles) {
  enum { kFree, kLoaded, kMultiplied, kConverted, kStored };
  constexpr int64_t kTile = 64 * 64 * 4;
  ProgramBuilder code;
  code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 1 << 26});
  code.sync({.signal = semaphores({kFree, kStored}), .give = 2});
  code.loop(tiles, {reg(5) + kTile}, [&] {
    code.load(run_of(kTile / 4, reg(5), reg(6), semaphores({kFree}), semaphores({kLoaded})));
    code.matmul({.wait = semaphores({kLoaded, kStored}),
                 .signal = semaphores({kFree, kMultiplied}),
                 .type = Type::bf16,
                 .a = reg(6),
                 .b = reg(6),
                 .out = reg(6) + kAccumulators,
                 .n = 64,
                 .m = {64},
                 .k = {32},
                 .a_m_stride = {64},
                 .b_k_stride = {64},
                 .out_m_stride = {64}});
    code.vector({.wait = semaphores({kMultiplied}),
                 .signal = semaphores({kConverted}),
                 .size = {kTile / 4},
                 .out = reg(6) + 2 * kTile,
                 .out_stride = {1},
                 .inputs = 1,
                 .in = {reg(6) + kAccumulators},
                 .in_stride = {1}});
    code.store(run_of(kTile / 4, reg(5) + (1 << 25), reg(6) + 2 * kTile, semaphores({kConverted}),
                      semaphores({kStored})));
    code.scalar({.op = arch::ScalarOp::sub, .dst = 6, .a = kTile, .b = reg(6)});
  });
  return code.finish();
}

arch::Counters run_pipeline(Rig& rig, int64_t tiles) {
  const Outcome outcome = rig.run(std::vector(rig.get(Register::core_count), pipeline(tiles)));
  EXPECT_EQ(outcome.fault, FaultCode::none);
  return outcome.counters;
}

TEST(Determinism, ALaunchCountsTheSameWhateverCameBeforeAndInEveryMode) {
  for (const char* preset : {"edge", "server"}) {
    Rig rig(preset);
    const arch::Counters first = run_pipeline(rig, 100);
    rig.upload(12, counting(12345));
    EXPECT_EQ(run_pipeline(rig, 100), first);
    Rig timing_only(preset, {}, {.timing_only = true});
    EXPECT_EQ(run_pipeline(timing_only, 100), first);
    Rig unchecked(preset, {}, {.detect_races = false});
    EXPECT_EQ(run_pipeline(unchecked, 100), first);
  }
}

TEST(Determinism, DrawnIndicesRepeat) {
  Rig rig("edge", {}, {.timing_only = true});
  const Code gather = program([](ProgramBuilder& code) {
    code.load({.size = {1, 1, 1, 1, 500},
               .global_stride = {0, 0, 0, 0, 64},
               .indexed = 1,
               .indices = 64,
               .index_limit = 1 << 20});
  });
  const Outcome first = rig.run({gather});
  EXPECT_EQ(first[Counter::drawn_indices], 500);
  EXPECT_GT(first[Counter::dram_row_misses], 490);
  EXPECT_EQ(rig.run({gather}).counters, first.counters);
}

TEST(Chips, ManyRunSideBySideOnSeveralThreads) {
  Rig reference("edge");
  const arch::Counters expected = run_pipeline(reference, 30);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Rig lasting("edge");
      for (int i = 0; i < 5; ++i) {
        Rig brief("edge");
        EXPECT_EQ(run_pipeline(brief, 30), expected);
        EXPECT_EQ(run_pipeline(lasting, 30), expected);
      }
    });
  }
}

TEST(Chips, PrintNothing) {
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  Rig().upload(0, {1});
  EXPECT_EQ(::testing::internal::GetCapturedStdout() + ::testing::internal::GetCapturedStderr(),
            "");
}

TEST(Dram, CostsOnlyWhatIsTouched) {
  constexpr int64_t kCapacity = int64_t{1} << 40;
  Rig rig("server", {{"dram.capacity", "1024 GiB"}});
  for (const int64_t address : {int64_t{0}, kCapacity / 2, kCapacity - 4}) {
    rig.upload(address, {static_cast<int32_t>(address >> 20) + 1});
  }
  EXPECT_EQ(rig.download(kCapacity / 2 - 4, 2), (Ints{0, (1 << 19) + 1}));
  EXPECT_EQ(rig.download(kCapacity - 4, 1), Ints{1 << 20});
}

TEST(TimingOnly, EnginesMoveNoBytesButTheHostAndReadDo) {
  Rig rig("tiny", {}, {.timing_only = true});
  rig.upload(0, {3, 0, 5});
  ProgramBuilder code;
  code.read({.dst = 5, .address = 0});
  code.loop(reg(5), {}, [&] { code.store(run_of(1, 8)); });
  EXPECT_EQ(rig.run(code)[Counter::scratchpad_bytes], 3 * 4);
  EXPECT_EQ(rig.download(8, 1), Ints{5});
}

TEST(Slices, EndlessWorkOfAnyKindReturnsToTheHost) {
  constexpr int64_t kMany = 1 << 20;
  const std::vector<std::function<void(ProgramBuilder&)>> bodies = {
      [](ProgramBuilder& code) { code.load({.size = {kMany, kMany}}); },
      [](ProgramBuilder& code) { code.load({.size = {kMany, kMany}, .end = {0}}); },
      [](ProgramBuilder& code) {
        code.matmul({.out = kAccumulators, .k = {1, kMany, kMany}, .a_k_stride = {1, 0, 0}});
      },
      [](ProgramBuilder& code) {
        code.vector({.size = {1, 1 << 16, kMany},
                     .reduce = arch::Reduction::fadd,
                     .depth = 1,
                     .out_stride = {0, 1}});
      }};
  Rig rig("edge");
  for (const auto& body : bodies) {
    rig.submit(rig.prepare({program(body)}));
    EXPECT_EQ(rig.bus().wait_for_interrupt(), Wake::busy);
    rig.reset();
  }
  constexpr uint64_t kBytes = uint64_t{8} << 30;
  const uint64_t host = rig.bus().map_host(nullptr, kBytes);
  rig.submit({.kind = arch::Command::to_device, .host = host, .bytes = kBytes});
  EXPECT_EQ(rig.bus().wait_for_interrupt(), Wake::busy);
  rig.bus().unmap_host(host);
  EXPECT_EQ(rig.wait().fault, FaultCode::bad_host_address);
}

TEST(Slices, LongInstructionsGiveTheSameValuesInPieces) {
  constexpr int64_t kSide = 64;
  constexpr int64_t kRepeats = 2001;
  Rig rig("edge");
  ProgramBuilder code;
  code.load({.signal = 1,
             .type = Type::int8,
             .size = {kSide},
             .local_stride = {1},
             .end = {0},
             .fill = 1});
  code.matmul({.wait = 1,
               .signal = 2,
               .type = Type::int8,
               .out = kAccumulators,
               .n = kSide,
               .m = {kSide},
               .k = {kSide, kRepeats},
               .a_k_stride = {1, 0},
               .out_m_stride = {kSide}});
  code.vector({.wait = 2,
               .signal = 4,
               .size = {kSide, kSide, kRepeats},
               .reduce = arch::Reduction::iadd,
               .depth = 1,
               .out = 1024,
               .out_type = Type::int32,
               .out_stride = {1, kSide},
               .inputs = 2,
               .in = {kAccumulators, 0},
               .in_type = {Type::int32, Type::index},
               .in_stride = {1, kSide, 0, 0, 0, 1, kSide}},
              {{LaneOp::iadd, 0, {0, 1}}});
  code.store(run_of(kSide * kSide, 0, 1024, 4));
  ASSERT_EQ(rig.run(code).fault, FaultCode::none);
  Ints expected(kSide * kSide);
  for (int i = 0; i < kSide * kSide; ++i) expected[i] = (kSide * kRepeats + i) * kRepeats;
  EXPECT_EQ(rig.download(0, expected.size()), expected);
}

TEST(CorruptPrograms, FaultOrFinishAndTheChipWorksAfterwards) {
  Rig rig("edge", {{"core.count", "1"}});
  const arch::Counters healthy = run_pipeline(rig, 2);
  rig.set(Register::watchdog, 20'000);
  std::mt19937 random(1);
  int faults = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    Code code = pipeline(2);
    code[random() % code.size()] ^= arch::Word{1} << random() % (trial % 2 == 0 ? 64 : 32);
    faults += rig.run({code}).fault != FaultCode::none ? 1 : 0;
  }
  EXPECT_GT(faults, 500);
  EXPECT_EQ(run_pipeline(rig, 2), healthy);
}

}  // namespace
}  // namespace tilery::testing
