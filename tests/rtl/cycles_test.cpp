#include <algorithm>
#include <cmath>

#include "conformance/support/random_instructions.hpp"
#include "rtl/trial.hpp"

namespace tilery::testing {
namespace {

/// Copies tiles of short rows from one part of DRAM to another, with two tiles in the scratchpad.
Code copy_tiles(int64_t base, int64_t columns) {
  const int64_t bytes = 40 * 4 * columns;
  constexpr int64_t kFull = 1;
  constexpr int64_t kFree = 2;
  return program([&](ProgramBuilder& code) {
    code.sync({.signal = kFree, .give = 2});
    for (int64_t tile = 0; tile < 6; ++tile) {
      const auto rows = [&](int64_t wait, int64_t signal, int64_t global) {
        return arch::CopyFields<arch::Operand>{.wait = wait,
                                               .signal = signal,
                                               .global = global + tile * bytes,
                                               .local = tile % 2 * bytes,
                                               .size = {columns, 40},
                                               .global_stride = {1, columns},
                                               .local_stride = {1, columns}};
      };
      code.load(rows(kFree, kFull, base));
      code.store(rows(kFull, kFree, base + (1 << 20)));
    }
  });
}

double difference(const Chip& chip, int64_t columns) {
  Trial trial;
  for (int64_t core = 0; core < 4; ++core) trial.cores.push_back(copy_tiles(core << 16, columns));
  const Outcome sim = run(Model::sim, chip, trial).outcome;
  const Outcome rtl = run(Model::rtl, chip, trial).outcome;
  EXPECT_EQ(sim.fault, FaultCode::none);
  EXPECT_EQ(rtl.fault, FaultCode::none);
  return std::abs(static_cast<double>(sim.cycles()) / static_cast<double>(rtl.cycles()) - 1);
}

// Their requests must reach the banks in the same order, or they meet other row conflicts.
TEST(Cycles, AgreeWhenCoresContendForDram) {
  std::vector<double> each;
  for (const char* kind : {"ddr4", "lpddr5"}) {
    for (const int64_t columns : {12, 20, 32}) {
      each.push_back(difference(
          Chip::load("tiny").replace({{"core.count", "4"}, {"dram.kind", kind}}), columns));
    }
  }
  const std::string all = ::testing::PrintToString(each);
  RecordProperty("differences", all);
  EXPECT_LE(std::reduce(each.begin(), each.end()) / std::ssize(each), 0.03) << all;
  EXPECT_LE(std::ranges::max(each), 0.10) << all;
}

TEST(Cycles, AgreeOnVectorInstructions) {
  constexpr int64_t kBytes = 8192;
  constexpr int kCount = 400;
  const Chip chip = Chip::load("tiny");
  Samples samples(1);
  std::vector<Code> programs;
  for (int i = 0; i < kCount; ++i) {
    std::vector<Region> inputs(samples.between(0, 3));
    for (Region& input : inputs) {
      input = {samples.one_in(4) ? arch::kAccumulatorBase : 0, kBytes};
      if (samples.one_in(8)) input.type = arch::Type::index;
    }
    const Region out{kBytes, kBytes, samples.between(0, arch::Type::uint8)};
    const arch::Vector op = random_vector(samples, chip.spec(), inputs, out);
    programs.push_back(program([&](ProgramBuilder& code) {
      code.vector(constants(op), random_lane_program(samples, op));
    }));
  }
  const auto busy = [&](Model model) {
    Rig rig(power_on(model, chip, 1));
    std::vector<double> cycles;
    cycles.reserve(kCount);
    for (const Code& code : programs) {
      cycles.push_back(static_cast<double>(rig.run({code})[Counter::vector_busy]));
    }
    return cycles;
  };
  const std::vector<double> sim = busy(Model::sim);
  const std::vector<double> rtl = busy(Model::rtl);
  double total = 0;
  for (int i = 0; i < kCount; ++i) {
    const double gap = std::abs(sim[i] / rtl[i] - 1);
    EXPECT_LE(gap, 0.10) << sim[i] << " against " << rtl[i] << " for\n"
                         << arch::disassemble(programs[i]);
    total += gap;
  }
  RecordProperty("mean", std::to_string(total / kCount));
  EXPECT_LE(total / kCount, 0.01);
}

TEST(Cycles, AgreeOnLoopsLongerThanTheBuffer) {
  const Chip chip = Chip::load("tiny");
  for (const int64_t count : {0, 1, 3}) {
    Trial trial;
    trial.cores.push_back(program([&](ProgramBuilder& code) {
      code.loop(4, {}, [&] {
        code.loop(20, {}, [&] { code.set(5, 1); });
        code.loop(count, {}, [&] {
          for (int i = 0; i < 400; ++i) code.set(5, 1);
        });
      });
    }));
    const Outcome sim = run(Model::sim, chip, trial).outcome;
    const Outcome rtl = run(Model::rtl, chip, trial).outcome;
    ASSERT_EQ(sim.fault, FaultCode::none);
    ASSERT_EQ(rtl.fault, FaultCode::none);
    EXPECT_EQ(sim.cycles(), rtl.cycles()) << count;
  }
}

}  // namespace
}  // namespace tilery::testing
