// The rules that hardware cannot afford to check: an instruction's size, operands that overlap, and
// races in its core's own memories.
#pragma once

#include <cstdint>

#include "check/hardware_checks.hpp"
#include "check/race_detector.hpp"

namespace tilery::simulator {

/// The most elements, points or multiply-adds in one instruction.
inline constexpr int64_t kMaxPoints = int64_t{1} << 40;
/// The most points that a vector instruction reduces into one result.
inline constexpr int64_t kLongestReduction = int64_t{1} << 24;

/// Each takes what `locate` returned and fills in its counts, then shows `races` what the
/// instruction reads and writes in `local`, in an order that decides which of several races is
/// named. They throw a `Fault`.
void check_rules(const arch::Copy& op, CopyShape& shape, bool is_store, RaceChecker& races,
                 AddressSpace& local);
void check_rules(const arch::Matmul& op, MatmulShape& shape, RaceChecker& races,
                 AddressSpace& local);
void check_rules(const arch::Vector& op, VectorShape& shape, RaceChecker& races,
                 AddressSpace& local);

}  // namespace tilery::simulator
