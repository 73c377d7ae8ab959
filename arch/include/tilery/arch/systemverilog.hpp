// The definitions of this folder, for the hardware. For Tilery's own layers.
#pragma once

#include <string>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// `tilery_isa_pkg`: encodings, fields, faults, counters and the tables of the lane functions.
std::string systemverilog_isa_package();

/// `tilery_chip_pkg`: the keys that shape a core. Chips that give the same text share one core.
std::string systemverilog_chip_package(const ChipSpec& chip);

}  // namespace tilery::arch
