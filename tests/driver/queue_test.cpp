// The driver against a mock device.
#include <thread>

#include "fails_with.hpp"
#include "mock_bus.hpp"
#include "tilery/driver/driver.hpp"

namespace tilery::driver {
namespace {

using arch::FaultCode;
using arch::Register;
using arch::Site;
using test::MockBus;
using testing::ElementsAre;

std::vector<int> read_back(Device& device, const Memory& memory) {
  const auto values = std::make_shared<std::vector<int>>(memory.bytes() / sizeof(int));
  device.copy_to_host(memory, HostData::share(values)).wait();
  return *values;
}

class DriverQueue : public testing::Test {
 protected:
  Fence launch(FaultCode fault = FaultCode::none, int64_t busy_waits = 0, int64_t marks = 0) {
    return device.launch(
        {.code = code, .arguments = {static_cast<int64_t>(fault), busy_waits}, .marks = marks});
  }
  Fault fault_of(const Fence& fence) {
    try {
      fence.wait();
    } catch (const Fault& fault) {
      return fault;
    }
    throw std::logic_error("the command did not fault");
  }

  MockBus* bus = new MockBus;
  Device device{std::unique_ptr<arch::Bus>(bus), {.ring_entries = 3}};
  Memory code = device.allocate(32);
};

TEST(Driver, RefusesOtherDevices) {
  const auto open = [](uint64_t identity) {
    auto bus = std::make_unique<MockBus>();
    bus->at(Register::identity) = identity;
    return Device(std::move(bus));
  };
  EXPECT_FAILS(open(0), "not a Tilery chip");
  EXPECT_FAILS(open(arch::kIdentityTag << 16 | 99), "version 99");
  EXPECT_FAILS(Device(nullptr), "null");
  EXPECT_FAILS(Device(std::make_unique<MockBus>(), {.ring_entries = 0}), "ring");
}

TEST_F(DriverQueue, RunsMoreCommandsThanTheRingHoldsInOrder) {
  const Memory memory = device.allocate(3 * sizeof(int));
  std::vector<Fence> fences;
  fences.reserve(20);
  for (int i = 0; i < 20; ++i) {
    fences.push_back(
        device.copy_to_device(memory, HostData::own(std::vector{i}), i % 3 * int64_t{4}));
  }
  EXPECT_FALSE(fences.front().done());
  EXPECT_EQ(fences[9].wait().begin[arch::Counter::cycles], 9 * MockBus::kCommandCycles);
  EXPECT_TRUE(fences[8].done());
  EXPECT_FALSE(fences[10].done());
  EXPECT_THAT(read_back(device, memory), ElementsAre(18, 19, 17));
  EXPECT_EQ(device.counters()[arch::Counter::cycles], 21 * MockBus::kCommandCycles);
}

TEST_F(DriverQueue, KeepsMemoryAndHostDataUntilTheCommandEnds) {
  const int64_t free = device.free_bytes();
  auto values = std::make_shared<std::vector<int>>(64);
  const std::weak_ptr<void> watch = values;
  const Fence copy = device.copy_to_device(device.allocate(256), HostData::share(values));
  const Fence run = device.launch({.code = code, .uses = {device.allocate(512)}});
  values.reset();
  EXPECT_FALSE(watch.expired());
  EXPECT_EQ(device.free_bytes(), free - 768);
  device.synchronize();
  EXPECT_TRUE(watch.expired());
  EXPECT_EQ(device.free_bytes(), free);
  EXPECT_EQ(bus->mappings.size(), 1U);  // the ring
}

TEST(Driver, AFenceOutlivesItsDevice) {
  const Fence fence = [] {
    Device device(std::make_unique<MockBus>());
    return device.copy_to_device(device.allocate(8), HostData::none(8));
  }();
  EXPECT_EQ(fence.wait().cycles(), MockBus::kCommandCycles);
}

TEST_F(DriverQueue, RefusesBadRequests) {
  EXPECT_FAILS(device.allocate(-1), "-1 bytes");
  EXPECT_FAILS(device.copy_to_device(code, HostData::none(33)), "33 bytes", "32 bytes");
  EXPECT_FAILS(device.copy_to_host(code, HostData::none(8), 25), "offset 25");
  EXPECT_FAILS(device.copy_to_host(code, HostData::none(8), -8), "offset -8");
  EXPECT_FAILS(device.launch({}), "no code");
  EXPECT_FAILS(device.launch({.code = code, .marks = -1}), "marks");
  EXPECT_FAILS(device.load_code(std::vector<std::vector<uint64_t>>(3)), "3 cores", "has 2");
  EXPECT_FAILS(device.set_watchdog(-1), "watchdog");
  Device other(std::make_unique<MockBus>());
  EXPECT_FAILS(other.copy_to_host(code, HostData::none(8)), "another device");
  EXPECT_FAILS(other.launch({.code = code}), "another device");
}

TEST_F(DriverQueue, ReturnsTheProfile) {
  const Completion completion = launch(FaultCode::none, 0, 2).wait();
  ASSERT_EQ(completion.profile.size(), 2U);
  EXPECT_EQ(completion.profile[1][arch::Counter::cycles], 2);
}

TEST_F(DriverQueue, AFaultFailsEverythingBehindItUntilAReset) {
  bus->at(Register::fault_site) = Site{1, 0, 42}.pack();
  bus->at(Register::fault_value) = static_cast<uint64_t>(-7);
  const Memory memory = device.allocate(sizeof(int));
  const Fence before = device.copy_to_device(memory, HostData::own(std::vector{5}));
  const Fence culprit = launch(FaultCode::index_bounds);
  for (int i = 0; i < 5; ++i) device.copy_to_device(memory, HostData::own(std::vector{6}));

  EXPECT_FAILS(device.synchronize(), "earlier command", "index is out of range");
  EXPECT_NO_THROW(before.wait());
  EXPECT_FAILS(culprit.wait(), "index_bounds", "the index is -7", "core 1, load engine, word 42");
  EXPECT_EQ(fault_of(culprit).code(), FaultCode::index_bounds);
  EXPECT_THAT(fault_of(culprit).sites(), ElementsAre(Site{1, 0, 42}));
  EXPECT_FAILS(launch().wait(), "needs a reset");

  device.reset();
  EXPECT_NO_THROW(device.synchronize());
  EXPECT_THAT(read_back(device, memory), ElementsAre(5));
}

TEST_F(DriverQueue, ARaceNamesBothInstructions) {
  bus->at(Register::fault_site) = Site{0, 3, 9}.pack();
  bus->at(Register::fault_other_site) = Site{0, 0, 4}.pack();
  bus->at(Register::fault_value) = 0x40;
  EXPECT_FAILS(launch(FaultCode::race).wait(), "0x40", "at core 0, vector engine, word 9",
               "earlier at core 0, load engine, word 4");
}

TEST_F(DriverQueue, ADeadlockListsEachWaitingUnit) {
  const auto stick = [&](const Site& site, uint64_t lacking) {
    bus->registers[arch::wait_register(site.core, site.unit)] = site.pack();
    bus->registers[arch::wait_register(site.core, site.unit) + 8] = lacking;
  };
  stick({0, 2, 7}, 0b1010);
  stick({1, 4, 3}, 0b1);
  const Fence fence = launch(FaultCode::deadlock);
  EXPECT_FAILS(fence.wait(), "core 0, matrix engine, word 7 waits for semaphores 1, 3",
               "core 1, sequencer, word 3 waits for semaphore 0");
  EXPECT_EQ(fault_of(fence).sites().size(), 2U);
}

TEST_F(DriverQueue, ACancelledWaitCanBeResumed) {
  const Fence fence = launch(FaultCode::none, 5, 5);
  std::vector<int64_t> heard;
  const Progress until_two = [&](std::string_view phase, int64_t done, int64_t total) {
    EXPECT_EQ(phase, "launch");
    EXPECT_EQ(total, 5);
    heard.push_back(done);
    return done < 2;
  };
  EXPECT_THROW(fence.wait(until_two), Cancelled);
  EXPECT_THAT(heard, ElementsAre(1, 2));
  EXPECT_EQ(fence.wait().cycles(), MockBus::kCommandCycles);
}

TEST_F(DriverQueue, AResetFromAnotherThreadEndsAWaitAndKeepsTheWatchdog) {
  device.set_watchdog(1000);
  const Fence endless = launch(FaultCode::none, INT64_MAX);
  std::jthread resetter;
  const Progress start_resetter = [&](std::string_view, int64_t, int64_t) {
    if (!resetter.joinable()) resetter = std::jthread([&] { device.reset(); });
    return true;
  };
  EXPECT_FAILS(endless.wait(start_resetter), "abandoned");
  resetter.join();
  EXPECT_EQ(bus->at(Register::watchdog), 1000U);
  EXPECT_NO_THROW(launch().wait());
}

TEST_F(DriverQueue, ADeviceThatGoesIdleIsAnErrorAndNotAHang) {
  bus->is_dead = true;
  EXPECT_FAILS(launch().wait(), "went idle");
}

TEST_F(DriverQueue, ServesManyThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([this, id] {
      for (int i = 0; i < 200; ++i) {
        const Memory memory = device.allocate(2 * sizeof(int));
        device.copy_to_device(memory, HostData::own(std::vector{id, i}));
        ASSERT_THAT(read_back(device, memory), ElementsAre(id, i));
      }
    });
  }
}

}  // namespace
}  // namespace tilery::driver
