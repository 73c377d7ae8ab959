// Memory, transfers and launches on some of a device's chips.
#include <array>
#include <numeric>

#include "fails_with.hpp"
#include "tilery/compiler/program_builder.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::driver {
namespace {

Device open_chips(int64_t chips, const char* capacity = "1 GiB") {
  const Chip chip = Chip::load("edge").replace({{"links.count", "2"}, {"dram.capacity", capacity}});
  return Device(simulator::open(chip, {.chips = chips}));
}

std::vector<int> gathered(Device& device, const Memory& memory, const std::vector<int64_t>& chips) {
  const auto words = std::make_shared<std::vector<int>>(chips.size() * memory.bytes() / 4);
  device.gather(memory, HostData::share(words), chips).wait();
  return *words;
}

TEST(HostLinks, EachChipGetsItsOwnPartOrTheSameBytes) {
  Device device = open_chips(70);
  const Memory memory = device.allocate(8, {62, 4});
  device.scatter(memory, HostData::own(std::vector{1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(gathered(device, memory, {62, 64, 65}), (std::vector{1, 2, 5, 6, 7, 8}));
  device.broadcast(memory, HostData::own(std::vector{9}), 4);
  EXPECT_EQ(gathered(device, memory, {63, 65}), (std::vector{3, 9, 7, 9}));

  EXPECT_FAILS(gathered(device, memory, {61, 62}), "not allocated on chip 61");
  EXPECT_FAILS(gathered(device, memory, {63, 62}), "rising order");
  EXPECT_FAILS(device.scatter(memory, HostData::none(30)), "30 bytes are not 4 equal parts");
  EXPECT_FAILS(device.allocate(8, {68, 3}), "3 chip(s) from chip 68", "has 70");
}

TEST(HostLinks, AnotherChipAddsNoTimeToATransfer) {
  constexpr int64_t kBytes = 3 << 20;
  const auto copy = [](int64_t chips, bool uploads) {
    Device device = open_chips(chips);
    const Memory memory = device.allocate(kBytes);
    std::vector<int64_t> all(chips);
    std::iota(all.begin(), all.end(), 0);
    const HostData data = HostData::none(chips * kBytes);
    return (uploads ? device.scatter(memory, data) : device.gather(memory, data, all)).wait();
  };
  for (const bool uploads : {true, false}) {
    const Completion five = copy(5, uploads);
    EXPECT_EQ(five.cycles(), copy(1, uploads).cycles());
    EXPECT_EQ(five.counters()[arch::Counter::host_link_bytes], 5 * kBytes);
  }
}

TEST(SomeChips, MemoryTakesNoRoomOnTheOthers) {
  constexpr int64_t kMebibyte = 1 << 20;
  Device device = open_chips(4, "16 MiB");
  const Memory first = device.allocate(12 * kMebibyte, {0, 2});
  Memory second = device.allocate(14 * kMebibyte, {2, 2});
  EXPECT_EQ(first.address(), second.address());
  EXPECT_EQ(device.free_bytes(), 2 * kMebibyte);
  EXPECT_THROW(static_cast<void>(device.allocate(3 * kMebibyte)), OutOfMemory);
  EXPECT_EQ(device.allocate(kMebibyte).address(), 14 * kMebibyte);
  second = {};
  EXPECT_EQ(device.allocate(3 * kMebibyte).address(), 12 * kMebibyte);
}

TEST(SomeChips, ALaunchLeavesTheOthersIdle) {
  Device device = open_chips(5);
  ProgramBuilder builder;
  builder.set(5, 1);
  const Memory code = device.load_code(std::array{builder.finish()}, {0, 3});
  const auto instructions = [&](int64_t chips) {
    const Completion done = device.launch({.code = code, .chips = chips}).wait();
    return done.counters()[arch::Counter::instructions];
  };
  const int64_t three = instructions(3);
  EXPECT_GT(three, 0);
  EXPECT_EQ(three, 3 * instructions(1));
  EXPECT_FAILS(instructions(4), "on 4 chip(s) needs its code");
}

}  // namespace
}  // namespace tilery::driver
