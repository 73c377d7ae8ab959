// The tables and coefficients of exp2, log2, recip and rsqrt, as fp32 bits. They are part of the
// instruction set: to change a bit is to change what programs compute.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

namespace tilery::arch::binary32 {

consteval uint32_t bits(double value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); }

/// Entry j is 2^(j / 64).
inline constexpr int kExp2IndexBits = 6;
extern const std::array<uint32_t, 64> kExp2Table;
/// Adding this rounds to a multiple of 1/64, and leaves the count of them in the low bits.
inline constexpr uint32_t kExp2Rounder = bits(0x1.8p17);
/// Beyond these the result is 0 or infinity.
inline constexpr uint32_t kExp2Least = bits(-151);
inline constexpr uint32_t kExp2Greatest = bits(128);
/// Of (2^t - 1) / t, lowest power first. The factor folds the cubic term, Chebyshev-economised over
/// |t| <= 1/128, into the linear one.
inline constexpr std::array<uint32_t, 2> kExp2Series = {
    bits(std::numbers::ln2 * (1 + std::numbers::ln2 * std::numbers::ln2 / (8 * 128 * 128))),
    bits(0.5 * std::numbers::ln2 * std::numbers::ln2)};

/// Entry j is 1 / (1 + j / 256), to 12 significant bits.
inline constexpr int kRecipIndexBits = 8;
extern const std::array<uint32_t, 257> kRecipTable;
/// Up to this magnitude the reciprocal is infinite.
inline constexpr uint32_t kRecipPole = bits(0x1p-128);

/// Entry j is -log2(kRecipTable[j]), less 1 from `kLog2Split` on, so that nothing cancels for an
/// argument just under 1.
inline constexpr uint32_t kLog2Split = 106;
extern const std::array<uint32_t, 257> kLog2Table;
/// Of log2(1 - e) / e.
inline constexpr std::array<uint32_t, 3> kLog2Series = {
    bits(-std::numbers::log2e), bits(-std::numbers::log2e / 2), bits(-std::numbers::log2e / 3)};

/// 1 / sqrt(m) to 12 significant bits, for 128 steps of m from 1 to 2 and 128 more to 4.
inline constexpr int kRsqrtIndexBits = 7;
extern const std::array<uint32_t, 257> kRsqrtTable;
/// Of (1 / sqrt(1 - e) - 1) / e.
inline constexpr std::array<uint32_t, 2> kRsqrtSeries = {bits(0.5), bits(0.375)};

}  // namespace tilery::arch::binary32
