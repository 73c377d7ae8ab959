// Hand-written programs on linked simulated chips.
#include <array>

#include "fails_with.hpp"
#include "tilery/compiler/program_builder.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::driver {
namespace {

/// Each chip sends the 64 KiB at `r1` to a neighbour's `r2`.
class LinkedChips : public testing::Test {
 protected:
  static constexpr int64_t kWords = 16384;

  static Device open(const Chip::Settings& links, int64_t chips = 3) {
    const Chip chip = Chip::load("edge").replace({{"links.count", "2"}}).replace(links);
    return Device(simulator::open(chip, {.chips = chips}));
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
    for (int chip = 0; chip < device.chip_count(); ++chip) {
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

TEST_F(LinkedChips, StoresReachEitherNeighbour) {
  send(arch::kNextChip);
  EXPECT_EQ(run().counters()[arch::Counter::link_bytes], 3 * 4 * kWords);
  EXPECT_EQ(received(0), std::vector(kWords, 12));
  EXPECT_EQ(received(1), std::vector(kWords, 10));
  send(arch::kPreviousChip);
  run();
  EXPECT_EQ(received(0), std::vector(kWords, 11));
  EXPECT_FAILS(received(3), "there is no chip 3");
}

TEST_F(LinkedChips, ALinkTakesItsLatencyAndBytesOverBandwidth) {
  const auto cycles = [&](const char* bandwidth, const char* latency) {
    device = open({{"links.bandwidth", bandwidth}, {"links.latency", latency}});
    send(arch::kNextChip);
    return static_cast<double>(run().cycles());
  };
  // The clock is 1 GHz, and each request of 256 bytes has a header of 16. A refresh of the DRAM may
  // fall anywhere.
  const double base = cycles("1 GB/s", "1 us");
  EXPECT_NEAR(cycles("0.5 GB/s", "1 us") - base, 4.0 * kWords * 272 / 256, 500);
  EXPECT_NEAR(cycles("1 GB/s", "51 us") - base, 50000, 500);
}

TEST_F(LinkedChips, AStoreIsRoutedToAnyChip) {
  // From each of 9 chips to the fourth after it: on a torus, one step along and one or two down.
  for (const auto& [topology, hops] : {std::pair{"ring", 4}, {"torus", 2}, {"switch", 2}}) {
    device = open({{"links.topology", topology}, {"links.count", "4"}}, 9);
    send(arch::chip_code(4));
    EXPECT_EQ(run().counters()[arch::Counter::link_forwarded_bytes], 9 * (hops - 1) * 4 * kWords);
    for (int chip = 0; chip < 9; ++chip) {
      EXPECT_EQ(received((chip + 4) % 9), std::vector(kWords, 10 + chip)) << topology;
    }
  }
}

// Every buffer round the ring fills, as each link has the packets of three chips to carry.
TEST_F(LinkedChips, ACrowdedRingSharesItsLinksAndDoesNotDeadlock) {
  device = open({{"links.bandwidth", "1 GB/s"}, {"links.latency", "100 ns"}}, 7);
  send(arch::chip_code(3));
  const double carried = 3.0 * 4 * kWords * 272 / 256;
  EXPECT_NEAR(static_cast<double>(run().cycles()), carried, 0.1 * carried);
}

TEST_F(LinkedChips, ACrowdedPortStallsItsSenders) {
  device = open({{"links.topology", "switch"}, {"links.bandwidth", "1 GB/s"}}, 5);
  // The other four all send to chip 0's shared SRAM, each to a place of its own.
  code.read({.dst = 5, .address = arch::reg(1), .bytes = 4});
  code.scalar({arch::ScalarOp::mul, 6, arch::reg(5) - 10, arch::chip_base(2) + 4 * kWords});
  for (int repeat = 0; repeat < 4; ++repeat) {
    code.store(row_at(arch::reg(6) + arch::kSharedSramBase, 0, 0));
  }
  const Completion done = run();
  const double port = 4.0 * 4 * 4 * kWords * 272 / 256 / 2;
  EXPECT_NEAR(static_cast<double>(done.cycles()), port, 0.05 * port);
  // Without back-pressure, each would be done in a quarter of that.
  EXPECT_GT(static_cast<double>(done.counters()[arch::Counter::store_busy]), 4 * 0.7 * port);
}

TEST_F(LinkedChips, ASlowReceiverStallsItsSender) {
  device = open({{"links.bandwidth", "20 GB/s"}, {"dram.channel_bandwidth", "250 MB/s"}});
  for (int repeat = 0; repeat < 16; ++repeat) {
    code.store(row_at(arch::reg(2) + arch::chip_base(arch::kNextChip), 0, 0));
  }
  const Completion done = run();
  EXPECT_GT(done.cycles(), 5 * 16 * 4 * kWords / 20);
  EXPECT_GT(done.counters()[arch::Counter::store_busy], 3 * done.cycles() * 7 / 10);
}

TEST_F(LinkedChips, ALinkSemaphoreCountsOneChipsSignals) {
  const auto program = [&](int64_t awaited, int64_t mask = semaphores({1})) {
    code.sync({.signal = mask, .chip = arch::kNextChip});
    code.sync({.wait = mask, .chip = awaited});
  };
  program(arch::kPreviousChip);
  EXPECT_NO_THROW(run());
  for (const int64_t other : {arch::kNextChip, int64_t{0}}) {
    program(other);
    EXPECT_FAILS(run(), "deadlock");
    device.reset();
  }
  program(arch::kPreviousChip, semaphores({2}));
  EXPECT_FAILS(run(), "chip 0, core 0", "chip");
}

TEST_F(LinkedChips, ReadingWhatArrivesNeedsItsSignal) {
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

TEST_F(LinkedChips, OnlyAStoreToAWorkingChipMayLeaveTheChip) {
  code.load(row_at(arch::reg(1) + arch::chip_base(arch::kNextChip), 0, 0));
  EXPECT_FAILS(run(), "chip 0, core 0, load engine");
  device.reset();
  send(arch::chip_code(3));
  EXPECT_FAILS(run(), "chip 0, core 0, store engine");
  device.reset();
  code.sync({.wait = semaphores({1}), .engine = arch::Engine::load});
  EXPECT_FAILS(run(), "deadlock", "chip 2, core 0, load engine");
}

}  // namespace
}  // namespace tilery::driver
