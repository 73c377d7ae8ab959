#pragma once

#include <cstdint>

namespace tilery::arch {

// A global address counts bytes. Bits 0-39 are the offset, 40-41 the memory, and 42-48 the chip,
// where 0 is this one.
inline constexpr int64_t kDramBase = 0;
inline constexpr int64_t kSharedSramBase = int64_t{1} << 40;
inline constexpr int kChipAddressShift = 42;

// A local address counts bytes within one core.
inline constexpr int64_t kScratchpadBase = 0;
inline constexpr int64_t kAccumulatorBase = int64_t{1} << 30;

}  // namespace tilery::arch
