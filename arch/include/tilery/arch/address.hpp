#pragma once

#include <cstdint>

namespace tilery::arch {

// A global address counts bytes. Bits 0-39 are the offset, 40-41 the memory, and 42-48 the chip.
// An instruction names a chip by a code for its distance from this one, modulo the working chips:
// 0 is this chip, and 1, 2, 3, 4, ... are +1, -1, +2, -2, ... The host names each by its number.
inline constexpr int64_t kDramBase = 0;
inline constexpr int64_t kSharedSramBase = int64_t{1} << 40;
/// The scratchpads of the cores that a store names.
inline constexpr int64_t kPeerScratchpadBase = int64_t{2} << 40;
inline constexpr int kChipAddressShift = 42;
inline constexpr int64_t kNextChip = 1;
inline constexpr int64_t kPreviousChip = 2;
inline constexpr int64_t kMaxChips = 128;

/// Of a distance from -63 to 64.
constexpr int64_t chip_code(int64_t distance) {
  return distance > 0 ? 2 * distance - 1 : -2 * distance;
}
constexpr int64_t chip_distance(int64_t code) { return code % 2 == 1 ? (code + 1) / 2 : -code / 2; }

constexpr int64_t chip_base(int64_t chip) { return chip << kChipAddressShift; }
constexpr int64_t chip_of(int64_t address) { return address >> kChipAddressShift; }
constexpr int64_t within_chip(int64_t address) { return address & (chip_base(1) - 1); }

// A local address counts bytes within one core.
inline constexpr int64_t kScratchpadBase = 0;
inline constexpr int64_t kAccumulatorBase = int64_t{1} << 30;

}  // namespace tilery::arch
