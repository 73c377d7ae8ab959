// The table-driven functions. The compiler fills the tables from series in plain double arithmetic,
// so no mathematical library has a say in them.
#include "tilery/arch/arithmetic_tables.hpp"

#include <algorithm>

#include "tilery/arch/arithmetic.hpp"

namespace tilery::arch::binary32 {
namespace {

constexpr int kSeriesTerms = 30;

constexpr double series_exp2(double x) {
  double sum = 1;
  for (int n = kSeriesTerms; n > 0; --n) sum = 1 + sum * x * std::numbers::ln2 / n;
  return sum;
}

constexpr double series_log2(double x) {
  const double s = (x - 1) / (x + 1);
  double sum = 0;
  for (int n = kSeriesTerms; n >= 0; --n) sum = sum * s * s + 1.0 / (2 * n + 1);
  return 2 * s * sum * std::numbers::log2e;
}

/// For a value from 1/2 to 1. A seed this short has an exact square, and needs a narrow multiplier.
constexpr double to_12_bits(double value) {
  const auto halves = static_cast<int>(value * 8192);
  return ((halves + 1) >> 1) / 4096.0;
}

constexpr double recip_seed(uint32_t j) { return to_12_bits(1 / (1 + j / 256.0)); }

template <size_t Size, class Entry>
constexpr std::array<uint32_t, Size> tabulate(Entry entry) {
  std::array<uint32_t, Size> table{};
  for (uint32_t j = 0; j < Size; ++j) table[j] = std::bit_cast<uint32_t>(float(entry(j)));
  return table;
}

/// The table entry nearest to `m`, which is at least 1.
uint32_t nearest_entry(uint32_t m, int index_bits) {
  const int dropped = kFractionBits - index_bits;
  return (m - kOne + (1U << (dropped - 1))) >> dropped;
}

/// 1 - a * b
uint32_t shortfall(uint32_t a, uint32_t b) { return fma(a ^ kSign, b, kOne); }

/// `y` times 2^`power`, for a positive `y` and a product from 2^-152 to 2^128. A subnormal product
/// is rounded.
uint32_t scale(uint32_t y, int power) {
  const auto shifted = [y](int by) { return y + (static_cast<uint32_t>(by) << kFractionBits); };
  return exponent(y) + power > -kBias ? shifted(power) : mul(shifted(power + 64), bits(0x1p-64));
}

/// `m` * 2^`power`, with `m` from 1 to 2.
struct Split {
  uint32_t m;
  int power;
};

/// The magnitude of a finite `a` other than 0.
Split split(uint32_t a) {
  const bool is_subnormal = (a & kInfinity) == 0;
  if (is_subnormal) a = mul(a, bits(0x1p64));
  return {(a & kFraction) | kOne, exponent(a) - (is_subnormal ? 64 : 0)};
}

}  // namespace

constexpr std::array<uint32_t, 64> kExp2Table =
    tabulate<64>([](uint32_t j) { return series_exp2(j / 64.0); });

constexpr std::array<uint32_t, 257> kRecipTable = tabulate<257>(recip_seed);

constexpr std::array<uint32_t, 257> kLog2Table = tabulate<257>(
    [](uint32_t j) { return series_log2((j < kLog2Split ? 1 : 0.5) / recip_seed(j)); });

constexpr std::array<uint32_t, 257> kRsqrtTable = tabulate<257>([](uint32_t j) {
  const double m = j < 128 ? 1 + j / 128.0 : j / 64.0;
  return to_12_bits(series_exp2(-0.5 * series_log2(m)));
});

uint32_t exp2(uint32_t a) {
  if (is_nan(a)) return kNan;
  a = min(max(a, kExp2Least), kExp2Greatest);
  const uint32_t rounded = add(a, kExp2Rounder);
  const auto steps = static_cast<int32_t>(rounded - kExp2Rounder);
  const uint32_t t = sub(a, sub(rounded, kExp2Rounder));
  const uint32_t y = kExp2Table[rounded % kExp2Table.size()];
  const uint32_t growth = mul(t, fma(t, kExp2Series[1], kExp2Series[0]));
  return scale(fma(y, growth, y), steps >> kExp2IndexBits);
}

uint32_t log2(uint32_t a) {
  if (is_zero(a)) return kSign | kInfinity;
  if (a >= kInfinity) return a == kInfinity ? kInfinity : kNan;
  const auto [m, power] = split(a);
  const uint32_t j = nearest_entry(m, kRecipIndexBits);
  const uint32_t e = shortfall(m, kRecipTable[j]);
  const uint32_t slope = fma(e, fma(e, kLog2Series[2], kLog2Series[1]), kLog2Series[0]);
  return add(fma(e, slope, kLog2Table[j]), from_int(power + (j < kLog2Split ? 0 : 1)));
}

uint32_t recip(uint32_t a) {
  if (is_nan(a)) return kNan;
  const uint32_t sign = a & kSign;
  if ((a & kMagnitude) <= kRecipPole) return sign | kInfinity;
  if (is_infinite(a)) return sign;
  const auto [m, power] = split(a);
  const uint32_t y = kRecipTable[nearest_entry(m, kRecipIndexBits)];
  const uint32_t e = shortfall(m, y);
  // The seed is short enough to scale down exactly, so a subnormal result is rounded only once.
  const uint32_t seed = scale(y, -std::max(power, 0));
  const uint32_t refined = fma(seed, fma(e, e, e), seed);
  return sign | (power < 0 ? scale(refined, -power) : refined);
}

uint32_t rsqrt(uint32_t a) {
  if (is_zero(a)) return (a & kSign) | kInfinity;
  if (a >= kInfinity) return a == kInfinity ? 0 : kNan;
  const auto [significand, power] = split(a);
  const int half = power >> 1;
  const uint32_t m = scale(significand, power - 2 * half);
  const uint32_t y = kRsqrtTable[nearest_entry(m, kRsqrtIndexBits)];
  const uint32_t e = shortfall(m, mul(y, y));
  const uint32_t growth = mul(e, fma(e, kRsqrtSeries[1], kRsqrtSeries[0]));
  return scale(fma(y, growth, y), -half);
}

}  // namespace tilery::arch::binary32
