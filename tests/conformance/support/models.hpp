// The models of a chip that must agree.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/chip.hpp"

namespace tilery::testing {

enum class Model : uint8_t { sim, rtl, stalled_rtl };

std::string name_of(Model model);

/// `seed` decides where `stalled_rtl` stalls, and what the RTL's registers start from.
std::unique_ptr<arch::Bus> power_on(Model model, const Chip& chip, uint32_t seed = 0);

}  // namespace tilery::testing
