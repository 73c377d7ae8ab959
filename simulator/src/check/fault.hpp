#pragma once

#include <cstdint>

#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// What the fault registers will hold. Checks throw one, and the process they run in catches it.
struct Fault {
  arch::FaultCode code = arch::FaultCode::none;
  int64_t value = 0;
  uint64_t site = arch::Site::kNone;  ///< if left out, the catcher fills it in
  uint64_t other_site = arch::Site::kNone;
};

}  // namespace tilery::simulator
