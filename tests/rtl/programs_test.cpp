#include <set>

#include "rtl/chip_under_test.hpp"
#include "rtl/random_program.hpp"
#include "seeds.hpp"

namespace tilery::testing {
namespace {

using test::many_seeds;
using test::seeds;

Chip chip_for(uint32_t seed) {
  constexpr std::array kCores = {1, 1, 1, 2, 1, 1, 1, 3};
  return chip_under_test(kCores[seed % kCores.size()]);
}

TEST(Generators, WriteValidPrograms) {
  for (const uint32_t seed : seeds(100)) {
    const Chip chip = chip_for(seed);
    const Trial trial = random_program(chip.spec(), seed);
    const Outcome outcome = run(Model::sim, chip, trial).outcome;
    ASSERT_EQ(outcome.fault, FaultCode::none) << describe(outcome) << "\n" << describe(trial);
  }
}

TEST(Generators, MutateIntoEveryFaultOfOneInstruction) {
  const Chip chip = chip_under_test(1);
  std::set<FaultCode> seen;
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    seen.insert(run(Model::sim, chip, mutated_program(chip.spec(), seed)).outcome.fault);
  }
  for (const FaultCode fault :
       {FaultCode::none, FaultCode::illegal_instruction, FaultCode::bad_operand,
        FaultCode::bad_loop, FaultCode::global_bounds, FaultCode::local_bounds,
        FaultCode::misaligned, FaultCode::index_bounds, FaultCode::integer_overflow,
        FaultCode::divide_by_zero, FaultCode::deadlock}) {
    EXPECT_TRUE(seen.contains(fault)) << ::testing::PrintToString(fault);
  }
}

TEST(Rtl, RunsRandomProgramsAsTheSimulatorDoes) {
  for (const uint32_t seed : many_seeds(40)) {
    const Chip chip = chip_for(seed);
    const Trial trial = random_program(chip.spec(), seed);
    const Result on_sim = run(Model::sim, chip, trial);
    ASSERT_EQ(on_sim.outcome.fault, FaultCode::none) << describe(trial);
    ASSERT_TRUE(agrees(Model::rtl, chip, trial, on_sim));
    ASSERT_TRUE(agrees(Model::stalled_rtl, chip, trial, on_sim));
  }
}

TEST(Rtl, FaultsOnMutatedProgramsAsTheSimulatorDoes) {
  const Chip one_core = chip_under_test(1);
  const Chip two_cores = chip_under_test(2);
  for (const uint32_t seed : many_seeds(1000)) {
    const Chip& chip = seed % 8 == 7 ? two_cores : one_core;
    const Trial trial = mutated_program(chip.spec(), seed);
    const Result on_sim = run(Model::sim, chip, trial);
    if (on_sim.outcome.fault == FaultCode::watchdog) continue;
    ASSERT_TRUE(agrees(seed % 2 == 0 ? Model::rtl : Model::stalled_rtl, chip, trial, on_sim));
  }
}

}  // namespace
}  // namespace tilery::testing
