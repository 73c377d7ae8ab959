#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

using arch::Command;
using Wake = arch::Bus::Wake;

Code spinning(int64_t iterations) {
  return program([&](ProgramBuilder& code) { code.loop(iterations, {}, [] {}); });
}

TEST(Registers, DescribeTheChipAndReadZeroElsewhere) {
  TargetRig rig;
  EXPECT_EQ(rig.get(Register::identity), arch::kIdentityTag << 16 | arch::kIsaVersion);
  EXPECT_EQ(rig.get(Register::core_count), 1);
  EXPECT_EQ(rig.get(Register::dram_capacity), 1 << 30);
  rig.set(Register::completed, 5);
  EXPECT_EQ(rig.get(Register::completed), 0);
  for (const uint32_t offset : {0x4U, 0x800U, 0x1004U, 0x2000U, arch::wait_register(1, 0), ~7U}) {
    EXPECT_EQ(rig.bus().read_register(offset), 0) << offset;
  }
}

TEST(Commands, InterruptOnlyWhenAskedAndEnabled) {
  TargetRig rig;
  EXPECT_EQ(rig.bus().wait_for_interrupt(), Wake::idle);
  rig.submit({.kind = Command::to_host});
  rig.submit({.kind = Command::to_host, .flags = Command::kInterrupt});
  rig.submit({.kind = Command::to_host, .flags = Command::kInterrupt});
  rig.wait();
  EXPECT_EQ(rig.get(Register::completed), 2);
  EXPECT_EQ(rig.get(Register::interrupt_status), 0);

  rig.set(Register::interrupt_enable, 0);
  while (rig.bus().wait_for_interrupt() == Wake::busy) {
  }
  EXPECT_EQ(rig.bus().wait_for_interrupt(), Wake::idle);
  EXPECT_EQ(rig.get(Register::completed), 3);
  EXPECT_EQ(rig.get(Register::interrupt_status), arch::kInterruptDone);
}

TEST(Commands, CopyAnyBytesAndUnwrittenMemoryIsZero) {
  TargetRig rig;
  std::vector<uint8_t> data = counting<uint8_t>(700'001);
  rig.upload(3, data);
  data.insert(data.begin(), 3, 0);
  data.resize(2 << 20);
  EXPECT_TRUE(rig.download<uint8_t>(0, data.size()) == data);
}

TEST(Commands, MalformedOnesFault) {
  TargetRig rig;
  const auto fault_of = [&](const Command& command) { return rig.execute(command).fault; };
  const uint64_t host = rig.bus().map_host(nullptr, 64);
  constexpr uint32_t kCopy = Command::to_host;
  EXPECT_EQ(fault_of({.kind = 9}), FaultCode::bad_command);
  EXPECT_EQ(rig.get(Register::fault_value), 9);
  EXPECT_EQ(fault_of({.kind = kCopy, .flags = 2}), FaultCode::bad_command);
  EXPECT_EQ(fault_of({.kind = kCopy, .host = host, .bytes = 64}), FaultCode::none);
  EXPECT_EQ(fault_of({.kind = kCopy, .host = host + 1, .bytes = 64}), FaultCode::bad_host_address);
  EXPECT_EQ(fault_of({.kind = kCopy, .counters = host}), FaultCode::bad_host_address);
  EXPECT_EQ(fault_of({.kind = kCopy, .host = host, .bytes = ~0ULL}), FaultCode::global_bounds);
  EXPECT_EQ(fault_of({.kind = kCopy, .device = ~0ULL, .host = host, .bytes = 2}),
            FaultCode::global_bounds);
  EXPECT_EQ(fault_of({.kind = Command::launch, .device = 4}), FaultCode::misaligned);
  EXPECT_EQ(fault_of({.kind = Command::launch, .bytes = 8}), FaultCode::bad_host_address);
  EXPECT_EQ(fault_of({.kind = Command::launch}), FaultCode::none);
  rig.upload<uint64_t>(0, {64, ~0ULL});
  EXPECT_EQ(fault_of({.kind = Command::launch}), FaultCode::global_bounds);
  rig.bus().unmap_host(host);
  EXPECT_EQ(fault_of({.kind = kCopy, .host = host, .bytes = 1}), FaultCode::bad_host_address);
}

TEST(Commands, ABadRingFaults) {
  TargetRig rig;
  rig.set(Register::ring_base, 0);
  EXPECT_EQ(rig.execute({.kind = Command::to_host}).fault, FaultCode::bad_host_address);
  rig.reset();
  rig.set(Register::ring_entries, 0);
  EXPECT_EQ(rig.execute({.kind = Command::to_host}).fault, FaultCode::bad_command);
}

TEST(Commands, NothingRunsAfterAFault) {
  TargetRig rig;
  rig.submit({.kind = Command::to_host});
  rig.submit({.kind = 0});
  rig.submit({.kind = Command::to_host});
  rig.wait();
  EXPECT_EQ(rig.get(Register::interrupt_status), arch::kInterruptFault);
  rig.set(Register::interrupt_status, arch::kInterruptFault);
  EXPECT_EQ(rig.bus().wait_for_interrupt(), Wake::idle);
  EXPECT_EQ(rig.get(Register::completed), 1);
}

TEST(Watchdog, StopsOnlyALaunchThatRunsPastIt) {
  TargetRig rig;
  rig.set(Register::watchdog, 1000);
  EXPECT_EQ(rig.run({spinning(900)}).fault, FaultCode::none);
  const Outcome outcome = rig.run({spinning(1000)});
  EXPECT_EQ(outcome.fault, FaultCode::watchdog);
  EXPECT_EQ(outcome.value, 1000);
}

TEST(Reset, AbandonsALaunchAndKeepsMemoryAndCounters) {
  TargetRig rig;
  rig.upload(0, {7});
  const Outcome before = rig.run({spinning(10)});
  rig.submit(rig.prepare({spinning((int64_t{1} << 39) - 1)}));
  const auto instructions = [&] {
    return rig.bus().read_register(arch::kCounterWindow +
                                   8 * static_cast<uint32_t>(Counter::instructions));
  };
  while (instructions() < 100) ASSERT_EQ(rig.bus().wait_for_interrupt(), Wake::busy);
  const uint64_t counted = instructions();

  rig.reset();
  EXPECT_EQ(rig.bus().wait_for_interrupt(), Wake::idle);
  EXPECT_EQ(instructions(), counted);
  EXPECT_EQ(rig.download(0, 1), Ints{7});
  const Outcome after = rig.run({spinning(10)});
  EXPECT_EQ(after[Counter::instructions], before[Counter::instructions]);
  if (model_under_test() != Model::stalled_rtl) {
    EXPECT_EQ(after.counters, before.counters);
  }
}

}  // namespace
}  // namespace tilery::testing
