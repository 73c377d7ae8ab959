#pragma once

#include "tilery/arch/bus.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::driver {

/// Explains the fault that the device's registers hold.
Fault read_fault(arch::Bus& bus);

}  // namespace tilery::driver
