#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

/// Delays the sequencer, so that luck alone would order what follows.
void dawdle(ProgramBuilder& code) {
  code.loop(5000, {}, [] {});
}

class Races : public ::testing::TestWithParam<bool> {
 protected:
  TargetRig rig_{{{"core.count", "4"}, {"shared_sram.size", "64 KiB"}},
                 {.timing_only = GetParam()}};
};
// Only the simulator can leave the values out.
INSTANTIATE_TEST_SUITE_P(WithAndWithoutValues, Races,
                         ::testing::ValuesIn(model_under_test() == Model::sim
                                                 ? std::vector{false, true}
                                                 : std::vector{false}));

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
      code.loop(100, {reg(5) + 12}, [&] {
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
        code.sync({.wait = 1, .signal = 2, .engine = Engine::load, .take = 2});
        // Or a fast core could give both counts.
        code.sync({.wait = 2, .engine = Engine::store});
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

}  // namespace
}  // namespace tilery::testing
