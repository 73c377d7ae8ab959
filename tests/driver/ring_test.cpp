// Hand-written programs on a ring of simulated chips.
#include <array>

#include "fails_with.hpp"
#include "tilery/compiler/program_builder.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::driver {
namespace {

/// Each chip sends the 64 KiB at `r1` to a neighbour's `r2`.
class DriverOnRing : public testing::Test {
 protected:
  static constexpr int64_t kWords = 16384;

  static Device open(const Chip::Settings& links) {
    const Chip chip = Chip::load("edge").replace({{"links.count", "2"}}).replace(links);
    return Device(simulator::open(chip, {.chips = 3}));
  }

  static arch::CopyFields<arch::Operand> row_at(arch::Operand global, int64_t wait,
                                                int64_t signal) {
    return {.wait = wait,
            .signal = signal,
            .type = arch::Type::int32,
            .global = global,
            .size = {kWords},
            .global_stride = {1},
            .local_stride = {1}};
  }

  void send(int64_t neighbour) {
    code.load(row_at(arch::reg(1), 0, semaphores({0})));
    code.store(row_at(arch::reg(2) + arch::chip_base(neighbour), semaphores({0}), 0));
  }

  Completion run() {
    from = device.allocate(4 * kWords);
    to = device.allocate(4 * kWords);
    for (int chip = 0; chip < 3; ++chip) {
      device.copy_to_device(from, HostData::own(std::vector(kWords, 10 + chip)), 0, chip);
    }
    LaunchCommand command{.code = device.load_code(std::array{code.finish()})};
    command.arguments = {from.address(), to.address()};
    return device.launch(command).wait();
  }

  std::vector<int> received(int64_t chip) {
    const auto words = std::make_shared<std::vector<int>>(kWords);
    device.copy_to_host(to, HostData::share(words), 0, chip).wait();
    return *words;
  }

  Device device = open({});
  ProgramBuilder code;
  Memory from;
  Memory to;
};

TEST_F(DriverOnRing, StoresReachEitherNeighbour) {
  send(arch::kNextChip);
  EXPECT_EQ(run().counters()[arch::Counter::link_bytes], 3 * 4 * kWords);
  EXPECT_EQ(received(0), std::vector(kWords, 12));
  EXPECT_EQ(received(1), std::vector(kWords, 10));
  send(arch::kPreviousChip);
  run();
  EXPECT_EQ(received(0), std::vector(kWords, 11));
  EXPECT_FAILS(received(3), "there is no chip 3");
}

TEST_F(DriverOnRing, ALinkTakesItsLatencyAndBytesOverBandwidth) {
  const auto cycles = [&](const char* bandwidth, const char* latency) {
    device = open({{"links.bandwidth", bandwidth}, {"links.latency", latency}});
    send(arch::kNextChip);
    return static_cast<double>(run().cycles());
  };
  // The clock is 1 GHz. A refresh of the DRAM may fall anywhere.
  const double base = cycles("1 GB/s", "1 us");
  EXPECT_NEAR(cycles("0.5 GB/s", "1 us") - base, 4 * kWords, 500);
  EXPECT_NEAR(cycles("1 GB/s", "51 us") - base, 50000, 500);
}

TEST_F(DriverOnRing, ReadingWhatArrivesNeedsItsSignal) {
  const auto program = [&](int64_t wait) {
    send(arch::kNextChip);
    code.sync({.signal = semaphores({1}),
               .engine = arch::Engine::store,
               .scope = arch::Scope::one,
               .chip = arch::kNextChip});
    auto load = row_at(arch::reg(2), wait, 0);
    load.local = 4 * kWords;
    code.load(load);
  };
  program(semaphores({1}));
  EXPECT_NO_THROW(run());
  program(0);
  EXPECT_FAILS(run(), "race", "chip ", "load engine");
}

TEST_F(DriverOnRing, OnlyAStoreToANeighbourMayLeaveTheChip) {
  code.load(row_at(arch::reg(1) + arch::chip_base(arch::kNextChip), 0, 0));
  EXPECT_FAILS(run(), "chip 0, core 0, load engine");
  device.reset();
  send(3);
  EXPECT_FAILS(run(), "chip 0, core 0, store engine");
  device.reset();
  code.sync({.wait = semaphores({1}), .engine = arch::Engine::load});
  EXPECT_FAILS(run(), "deadlock", "chip 2, core 0, load engine");
}

}  // namespace
}  // namespace tilery::driver
