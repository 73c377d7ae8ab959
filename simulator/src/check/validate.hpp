// All that an instruction must pass before it touches memory: the hardware's checks, then the rules
// that hardware cannot afford to check. Each function throws a `Fault`.
#pragma once

#include <cstdint>

#include "check/hardware_checks.hpp"

namespace tilery::simulator {

/// The most elements, points or multiply-adds in one instruction.
inline constexpr int64_t kMaxPoints = int64_t{1} << 40;
/// The most points that a vector instruction reduces into one result.
inline constexpr int64_t kLongestReduction = int64_t{1} << 24;

/// The rules alone. They take what `locate` returned, and fill in its counts.
void check_rules(const arch::Copy& op, CopyShape& shape, bool is_store);
void check_rules(const arch::Matmul& op, MatmulShape& shape);
void check_rules(const arch::Vector& op, VectorShape& shape);

/// `locate`, then `check_rules`.
CopyShape validate(const arch::ChipSpec& chip, const arch::Copy& op, bool is_store);
MatmulShape validate(const arch::ChipSpec& chip, const arch::Matmul& op);
VectorShape validate(const arch::ChipSpec& chip, const arch::Vector& op);

}  // namespace tilery::simulator
