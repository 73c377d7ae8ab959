#include <random>
#include <set>

#include "check/access_log.hpp"
#include "check/footprint.hpp"
#include "simulator/rig.hpp"

namespace tilery::testing {
namespace {

using simulator::Footprint;

/// Delays the sequencer, so that luck alone would order what follows.
void dawdle(ProgramBuilder& code) {
  code.loop(5000, {}, [] {});
}

class Races : public ::testing::TestWithParam<bool> {
 protected:
  Rig rig_{"edge", {}, {.timing_only = GetParam()}};
};
INSTANTIATE_TEST_SUITE_P(WithAndWithoutValues, Races, ::testing::Bool());

TEST_P(Races, AreFoundHoweverFarApartInTime) {
  for (const int64_t semaphore : {0, 1}) {
    ProgramBuilder code;
    code.load(run_of(16, 0, 0, 0, semaphore));
    dawdle(code);
    const int64_t reader = code.words();
    code.store(run_of(4, 4096, 60, semaphore));
    const Outcome outcome = rig_.run(code);
    EXPECT_EQ(outcome.fault, semaphore != 0 ? FaultCode::none : FaultCode::race);
    if (semaphore != 0) continue;
    EXPECT_EQ(outcome.value, 60);
    EXPECT_EQ(outcome.site, (Site{0, Engine::store, reader}));
    EXPECT_EQ(outcome.other_site, (Site{0, Engine::load, 0}));
  }
}

TEST_P(Races, IncludeOverwritingAccumulatorsThatAreStillRead) {
  for (const int64_t credits : {1, 2}) {
    ProgramBuilder code;
    code.sync({.signal = 2, .engine = Engine::vector, .give = credits});
    code.loop(3, {}, [&] {
      code.matmul({.wait = 2, .signal = 1, .out = kAccumulators});
      code.vector({.wait = 1, .signal = 2, .out = 64, .inputs = 1, .in = {kAccumulators}});
    });
    EXPECT_EQ(rig_.run(code).fault, credits == 1 ? FaultCode::none : FaultCode::race);
  }
}

TEST_P(Races, AreOrderedThroughTheSequencersWait) {
  for (const int64_t semaphore : {0, 1}) {
    ProgramBuilder code;
    code.store(run_of(2, kSram, 0, 0, semaphore));
    code.read({.wait = semaphore, .address = kSram});
    code.load(run_of(2, 0));
    EXPECT_EQ(rig_.run(code).fault, semaphore != 0 ? FaultCode::none : FaultCode::race);
  }
}

TEST_P(Races, SpareInterleavedTilesButNotOneSharedByte) {
  for (const int64_t width : {3, 4}) {
    const Code code = program([&](ProgramBuilder& code) {
      code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 3});
      code.loop(300, {reg(5) + 12}, [&] {
        code.store({.type = Type::uint8,
                    .global = reg(5),
                    .size = {width, 20},
                    .global_stride = {1, 3600},
                    .local_stride = {1}});
      });
    });
    EXPECT_EQ(rig_.run({code, code, code, code}).fault,
              width == 3 ? FaultCode::none : FaultCode::race);
  }
}

TEST_P(Races, NeedABarrierBetweenCores) {
  for (const int engine : {Engine::store, Engine::load}) {
    const Code code = program([&](ProgramBuilder& code) {
      code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 64});
      code.loop(3, {reg(5) + 128, reg(6) + 128}, [&] {
        code.store(run_of(16, reg(5)));
        code.sync({.signal = 1, .engine = engine, .scope = Scope::all});
        code.sync({.wait = 1, .engine = Engine::load, .take = 2});
        code.load(run_of(32, reg(6), 1024));
      });
    });
    // Only the store engine's own signal says that its stores are over.
    EXPECT_EQ(rig_.run({code, code}).fault,
              engine == Engine::store ? FaultCode::none : FaultCode::race);
  }
}

TEST_P(Races, IncludeTwoAddsAndIndexedAddressesUnlessDrawn) {
  const Code adding = program([](ProgramBuilder& code) { code.store({.add = 1}); });
  EXPECT_EQ(rig_.run({adding}).fault, FaultCode::none);
  EXPECT_EQ(rig_.run({adding, adding}).fault, FaultCode::race);

  const Code scatter =
      program([](ProgramBuilder& code) { code.store({.indexed = 1, .index_limit = 1}); });
  const Outcome outcome = rig_.run({scatter, scatter});
  EXPECT_EQ(outcome.fault, GetParam() ? FaultCode::none : FaultCode::race);
  if (GetParam()) {
    EXPECT_EQ(outcome[Counter::drawn_indices], 2);
  }
}

TEST(RaceDetection, CanBeTurnedOff) {
  const Code code = program([](ProgramBuilder& code) { code.store({}); });
  EXPECT_EQ(Rig("edge", {}, {.detect_races = false}).run({code, code}).fault, FaultCode::none);
}

struct Sample {
  Footprint footprint;
  int64_t run = 0;
  std::vector<Footprint::Dimension> dimensions;
  std::multiset<int64_t> bytes;
};

Sample random_sample(std::mt19937& random) {
  const int64_t address = 500 + static_cast<int64_t>(random() % 60);
  Sample sample{.run = 1 + static_cast<int64_t>(random() % 3)};
  sample.footprint = {address, sample.run};
  for (int64_t i = 0; i < sample.run; ++i) sample.bytes.insert(address + i);
  for (int d = 0; d < 3; ++d) {
    const int64_t count = 1 + static_cast<int64_t>(random() % (d == 0 ? 8 : 3));
    const int64_t stride = static_cast<int64_t>(random() % 61) - 20;
    sample.footprint.repeat(count, stride);
    sample.dimensions.push_back({std::abs(stride), count});
    for (const int64_t byte : std::multiset(sample.bytes)) {
      for (int64_t i = 1; i < count; ++i) sample.bytes.insert(byte + i * stride);
    }
  }
  return sample;
}

TEST(Footprints, OverlapExactlyWhenTheirBytesDo) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const Sample a = random_sample(random);
    const Sample b = random_sample(random);
    const auto in_b = [&](int64_t byte) { return b.bytes.contains(byte); };
    const std::optional<int64_t> shared = a.footprint.overlap(b.footprint);
    ASSERT_EQ(shared.has_value(), std::ranges::any_of(a.bytes, in_b)) << trial;
    ASSERT_TRUE(!shared || (a.bytes.contains(*shared) && in_b(*shared))) << trial;
    ASSERT_EQ(overlaps_itself(a.run, a.dimensions),
              std::ranges::adjacent_find(a.bytes) != a.bytes.end())
        << trial;
  }
}

TEST(AccessLog, FindsAnyOfItsHistoryAndForgetsWhatIsFarOlder) {
  constexpr auto kHistory = static_cast<int64_t>(simulator::AccessLog::kHistory);
  const auto access = [](int64_t epoch) { return Footprint(epoch * 7919 % 65537 * 8, 4); };
  simulator::AccessLog log;
  for (int64_t epoch = 1; epoch <= 2 * kHistory; ++epoch) log.append(access(epoch), epoch, epoch);
  for (int64_t epoch = kHistory + 1; epoch <= 2 * kHistory; epoch += 37) {
    ASSERT_EQ(log.find_after(0, access(epoch)).value().site, epoch);
    ASSERT_FALSE(log.find_after(epoch, access(epoch)));
    ASSERT_FALSE(log.find_after(0, access(epoch).shift(4)));
  }
  EXPECT_FALSE(log.find_after(0, access(1)));
}

}  // namespace
}  // namespace tilery::testing
