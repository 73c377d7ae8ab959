// The driver against the simulated chip.
#include <numeric>

#include "fails_with.hpp"
#include "sdk/hand_written.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::driver {
namespace {

using arch::Counter;
using arch::reg;

class DriverOnSimulator : public testing::Test {
 protected:
  Fence launch(std::vector<Memory> uses = {}, int64_t marks = 0) {
    LaunchCommand command{.code = device.load_code(std::array{code.finish()}), .marks = marks};
    for (size_t i = 0; i < uses.size(); ++i) command.arguments.at(i) = uses[i].address();
    command.uses = std::move(uses);
    return device.launch(command);
  }

  Device device{simulator::open(Chip::load("edge")), {.ring_entries = 2}};
  ProgramBuilder code;
};

TEST_F(DriverOnSimulator, CopiesThroughACoreAndCountsIt) {
  std::vector<int> values(256);
  std::iota(values.begin(), values.end(), 1);
  const Memory from = device.allocate(1024);
  const Memory to = device.allocate(1024);
  device.copy_to_device(from, HostData::own(values));
  const Fence no_data = device.copy_to_device(from, HostData::none(1024));
  arch::CopyFields<arch::Operand> copy{.size = {256}, .global_stride = {1}, .local_stride = {1}};
  copy.global = reg(1);
  code.load(copy);
  code.mark(0);
  code.sync({.signal = semaphores({0}), .engine = arch::Engine::load});
  copy.global = reg(2);
  copy.wait = semaphores({0});
  code.store(copy);
  const Fence run = launch({from, to}, 1);
  const auto result = std::make_shared<std::vector<int>>(256);
  device.copy_to_host(to, HostData::share(result)).wait();

  EXPECT_EQ(*result, values);
  EXPECT_EQ(no_data.wait().counters()[Counter::host_link_bytes], 1024);
  const Completion completion = run.wait();
  EXPECT_EQ(completion.counters()[Counter::dram_write_bytes], 1024);
  EXPECT_GT(completion.profile[0][Counter::cycles], completion.begin[Counter::cycles]);
  EXPECT_LT(completion.profile[0][Counter::cycles], completion.end[Counter::cycles]);
  EXPECT_GT(device.counters()[Counter::cycles], completion.end[Counter::cycles]);
}

TEST_F(DriverOnSimulator, ExplainsADeadlockAndRecovers) {
  code.sync({.wait = semaphores({5}), .engine = arch::Engine::vector});
  EXPECT_FAILS(launch().wait(), "deadlock", "core 0, vector engine, word 0 waits for semaphore 5");
  device.reset();
  EXPECT_GT(launch().wait().cycles(), 0);
}

TEST_F(DriverOnSimulator, TheWatchdogStopsAnEndlessLaunch) {
  device.set_watchdog(5000);
  test::spin(code);
  EXPECT_FAILS(launch().wait(), "watchdog", "5000");
}

TEST_F(DriverOnSimulator, AnEndlessLaunchCanBeCancelled) {
  test::spin(code);
  int calls = 0;
  EXPECT_THROW(launch().wait([&](std::string_view, int64_t, int64_t) { return ++calls < 3; }),
               Cancelled);
  device.reset();
  EXPECT_GT(launch().wait().cycles(), 0);
}

}  // namespace
}  // namespace tilery::driver
