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

/// Unless it `holds`, throws a `bad_operand` fault with the slot of `field`, a member of `op`.
template <class Op>
void require(bool holds, const Op& op, const int64_t& field) {
  if (holds) return;
  const auto offset = reinterpret_cast<const char*>(&field) - reinterpret_cast<const char*>(&op);
  throw Fault{arch::FaultCode::bad_operand, offset / static_cast<int64_t>(sizeof(int64_t))};
}

}  // namespace tilery::simulator
