// The graph's scalar operations as sequences of the vector engine's lane operations.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tilery/arch/isa.hpp"
#include "tilery/compiler/primitives.hpp"

namespace tilery::compiler {

/// A 32-bit value in a lane program being written. Every float type is held as fp32, every integer
/// type as an int32 within its own range, and bool as 0 or 1.
struct Lane {
  int id = -1;
  bool operator==(const Lane&) const = default;
};

/// Collects lane operations. It shares repeated ones, drops unused ones and assigns the registers.
/// It never reorders or fuses arithmetic.
class LaneWriter {
 public:
  virtual ~LaneWriter() = default;
  virtual Lane constant(uint32_t bits) = 0;
  virtual Lane apply(arch::LaneOp op, Lane a, Lane b = {}, Lane c = {}) = 0;
  /// Its bits, if `lane` came from `constant`.
  [[nodiscard]] virtual std::optional<uint32_t> constant_bits(Lane lane) const = 0;
};

/// `sin` and `cos` fault, as an overflow, from a little above this magnitude up to the largest
/// float.
inline constexpr float kMaxAngle = 1.3e7F;

/// Whether the operation's steps can fault as an overflow, on operands of type `from`.
bool can_overflow(MapOp op, DType from, DType to);

/// Writes `op` on `operands`, which have type `from` (for `select`, its last two do), giving type
/// `to`. Any one operation fits a lane program, with its operands and at most 10 more registers.
Lane write_map(LaneWriter& out, MapOp op, DType from, DType to, std::span<const Lane> operands);

}  // namespace tilery::compiler
