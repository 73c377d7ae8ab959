#pragma once

#include <cstdint>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::driver {

inline uint64_t read(arch::Bus& bus, arch::Register which) {
  return bus.read_register(static_cast<uint32_t>(which));
}

inline void write(arch::Bus& bus, arch::Register which, uint64_t value) {
  bus.write_register(static_cast<uint32_t>(which), value);
}

}  // namespace tilery::driver
