// The device's registers, by name.
#pragma once

#include <cstdint>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::driver {

inline uint64_t read(arch::Bus& bus, arch::Register which) {
  return bus.read_register(static_cast<uint32_t>(which));
}

inline void write(arch::Bus& bus, arch::Register which, uint64_t value) {
  bus.write_register(static_cast<uint32_t>(which), value);
}

/// Explains the fault that they hold.
Fault read_fault(arch::Bus& bus);

}  // namespace tilery::driver
