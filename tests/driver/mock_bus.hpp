#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/isa.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::test {

/// A device that follows the register map and runs one command for each wait. A launch only takes
/// time: its `r1` is a fault code to raise, and its `r2` how many waits it stays busy for.
class MockBus : public arch::Bus {
 public:
  using Register = arch::Register;
  static constexpr int64_t kCapacity = 1 << 16;
  static constexpr int64_t kCommandCycles = 100;

  MockBus() {
    at(Register::identity) = arch::kIdentityTag << 16 | arch::kIsaVersion;
    at(Register::core_count) = 2;
    at(Register::chip_count) = 1;
    at(Register::dram_capacity) = kCapacity;
    at(Register::fault_site) = arch::Site::kNone;
    for (int unit = 0; unit < 2 * arch::Site::kUnits; ++unit) {
      registers[arch::wait_register(0, unit)] = arch::Site::kNone;
    }
  }
  ~MockBus() override { EXPECT_TRUE(mappings.empty()) << "host memory was left mapped"; }

  uint64_t& at(Register which) { return registers[static_cast<uint32_t>(which)]; }

  uint64_t read_register(uint32_t offset) override { return registers[offset]; }

  void write_register(uint32_t offset, uint64_t value) override {
    const auto which = static_cast<Register>(offset);
    if (which == Register::reset) {
      for (const Register cleared :
           {Register::ring_base, Register::ring_entries, Register::doorbell, Register::completed,
            Register::interrupt_status, Register::interrupt_enable, Register::watchdog,
            Register::fault_code, Register::last_mark}) {
        at(cleared) = 0;
      }
    } else if (which == Register::interrupt_status) {
      at(which) &= ~value;
    } else {
      at(which) = value;
    }
    EXPECT_LE(at(Register::doorbell) - at(Register::completed), at(Register::ring_entries));
  }

  uint64_t map_host(std::byte* data, uint64_t /*bytes*/) override {
    mappings[++last_mapping_] = data;
    return last_mapping_ << 32;
  }
  void unmap_host(uint64_t address) override { EXPECT_EQ(mappings.erase(address >> 32), 1U); }

  Wake wait_for_interrupt() override {
    const bool has_work = at(Register::completed) < at(Register::doorbell);
    if (is_dead || !has_work || at(Register::fault_code) != 0) return Wake::idle;
    const uint64_t entry = at(Register::completed) % at(Register::ring_entries);
    step(reinterpret_cast<arch::Command*>(host(at(Register::ring_base)))[entry]);
    const bool raised = (at(Register::interrupt_status) & at(Register::interrupt_enable)) != 0;
    return raised ? Wake::interrupt : Wake::busy;
  }

  std::map<uint32_t, uint64_t> registers;
  std::map<uint64_t, std::byte*> mappings;
  std::vector<std::byte> dram = std::vector<std::byte>(kCapacity);
  bool is_dead = false;

 private:
  std::byte* host(uint64_t address) { return mappings.at(address >> 32) + (address & 0xffffffff); }

  void record(uint64_t address, size_t slot, uint64_t cycles) {
    reinterpret_cast<arch::Counters*>(host(address))[slot][arch::Counter::cycles] =
        static_cast<int64_t>(cycles);
  }

  void step(const arch::Command& command) {
    uint64_t& now = registers[arch::kCounterWindow];
    if (command.kind == arch::Command::launch) {
      if (at(Register::last_mark)++ < command.arguments[1]) return;
      at(Register::last_mark) = 0;
      at(Register::fault_code) = command.arguments[0];
      if (command.arguments[0] != 0) {
        at(Register::interrupt_status) |= arch::kInterruptFault;
        return;
      }
      for (size_t slot = 0; slot < command.bytes / sizeof(arch::Counters); ++slot) {
        record(command.host, slot, now + slot + 1);
      }
    } else if (std::byte* data = host(command.host)) {
      const bool inward = command.kind == arch::Command::to_device;
      std::byte* memory = &dram.at(command.device);
      std::memcpy(inward ? memory : data, inward ? data : memory, command.bytes);
    }
    record(command.counters, 0, now);
    record(command.counters, 1, now += kCommandCycles);
    ++at(Register::completed);
    if ((command.flags & arch::Command::kInterrupt) != 0) {
      at(Register::interrupt_status) |= arch::kInterruptDone;
    }
  }

  uint64_t last_mapping_ = 0;
};

}  // namespace tilery::test
