#pragma once

#include <cstdlib>
#include <string>

#include "tilery/arch/chip.hpp"

namespace tilery::testing {

/// The preset or chip file that TILERY_CHIP names, or `tiny`. Several cores get a shared SRAM.
inline Chip chip_under_test(int64_t cores) {
  const char* name = std::getenv("TILERY_CHIP");
  return Chip::load(name == nullptr ? "tiny" : name)
      .replace({{"core.count", std::to_string(cores)},
                {"shared_sram.size", cores > 1 ? "128 KiB" : "0 B"}});
}

}  // namespace tilery::testing
