// fp32 arithmetic and conversions, in integers.
#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "tilery/arch/arithmetic.hpp"

namespace tilery::arch::binary32 {
namespace {

constexpr uint32_t kHalf = 0x3f000000;
constexpr int kLeastPower = 1 - kBias - kFractionBits;  ///< of the least subnormal

/// The value `significand` * 2^`power`, with `sign` in bit 31.
struct Unpacked {
  uint32_t sign;
  uint64_t significand;
  int power;
};

/// Sets bit 23 of the significand, even of a subnormal. Not for 0.
Unpacked unpack(uint32_t a) {
  if ((a & kInfinity) != 0) {
    return {a & kSign, (a & kFraction) | kMinNormal, exponent(a) - kFractionBits};
  }
  const int zeros = std::countl_zero(a & kFraction) - std::countl_zero(kMinNormal);
  return {a & kSign, (a & kFraction) << zeros, kLeastPower - zeros};
}

/// For `count` from 1 to 63.
uint64_t shift_to_nearest_even(uint64_t value, int count) {
  return (value + (uint64_t{1} << (count - 1)) - 1 + ((value >> count) & 1)) >> count;
}

/// Whatever falls off sets the lowest bit, which is all that rounding needs to know of it.
uint64_t shift_sticky(uint64_t value, int count) {
  count = std::min(count, 63);
  const uint64_t kept = value >> count;
  return kept | (kept << count != value ? 1 : 0);
}

/// What becomes of a result below 2^-126. A flush is decided after rounding to 24 bits.
enum class Underflow { gradual, flush };

uint32_t pack(Unpacked x, Underflow underflow = Underflow::gradual) {
  if (x.significand == 0) return x.sign;
  int excess = 63 - std::countl_zero(x.significand) - kFractionBits;
  if (underflow == Underflow::gradual) excess = std::max(excess, kLeastPower - x.power);
  if (excess > 63) return x.sign;
  const auto rounded = static_cast<int64_t>(
      excess > 0 ? shift_to_nearest_even(x.significand, excess) : x.significand << -excess);
  // The leading bit adds 1 to the exponent field, or 2 if rounding carried.
  const int64_t field = x.power + excess - kLeastPower;
  const int64_t magnitude = field * kMinNormal + rounded;
  if (underflow == Underflow::flush && magnitude < kMinNormal) return x.sign;
  return x.sign | static_cast<uint32_t>(std::min<int64_t>(magnitude, kInfinity));
}

Unpacked widen(Unpacked x, int count) { return {x.sign, x.significand << count, x.power - count}; }

/// Both must have their leading bit at 60 or 61, and 14 trailing zeros: bits are then lost in
/// aligning them only when little can cancel.
Unpacked sum(Unpacked x, Unpacked y) {
  if (x.power < y.power) std::swap(x, y);
  const uint64_t aligned = shift_sticky(y.significand, x.power - y.power);
  if (x.sign == y.sign) return {x.sign, x.significand + aligned, x.power};
  if (x.significand > aligned) return {x.sign, x.significand - aligned, x.power};
  return {x.significand == aligned ? 0 : y.sign, aligned - x.significand, x.power};
}

/// Rises with the value, with -0 just below +0.
int32_t rank(uint32_t a) { return static_cast<int32_t>((a & kSign) != 0 ? a ^ kMagnitude : a); }

/// The bits of `a` that lie after the binary point, if its magnitude is at least 1.
uint32_t fraction_mask(uint32_t a) { return kFraction >> std::min(exponent(a), kFractionBits); }

uint32_t fuse(uint32_t a, uint32_t b, uint32_t c, Underflow underflow) {
  if (is_nan(a) || is_nan(b) || is_nan(c)) return kNan;
  const uint32_t sign = (a ^ b) & kSign;
  const bool zero_product = is_zero(a) || is_zero(b);
  if (is_infinite(a) || is_infinite(b)) {
    const uint32_t product = sign | kInfinity;
    return zero_product || c == (product ^ kSign) ? kNan : product;
  }
  if (is_infinite(c)) return c;
  if (zero_product) return is_zero(c) ? sign & c : c;

  const Unpacked x = unpack(a);
  const Unpacked y = unpack(b);
  const Unpacked product = {sign, x.significand * y.significand, x.power + y.power};
  return pack(is_zero(c) ? product : sum(widen(product, 14), widen(unpack(c), 37)), underflow);
}

}  // namespace

uint32_t fma(uint32_t a, uint32_t b, uint32_t c) { return fuse(a, b, c, Underflow::gradual); }

uint32_t flushing_fma(uint32_t a, uint32_t b, uint32_t c) {
  return fuse(flush(a), flush(b), flush(c), Underflow::flush);
}

uint32_t min(uint32_t a, uint32_t b) {
  return is_nan(a) || is_nan(b) ? kNan : std::ranges::min(a, b, {}, rank);
}

uint32_t max(uint32_t a, uint32_t b) {
  return is_nan(a) || is_nan(b) ? kNan : std::ranges::max(a, b, {}, rank);
}

bool equal(uint32_t a, uint32_t b) { return (a == b && !is_nan(a)) || (is_zero(a) && is_zero(b)); }

bool less(uint32_t a, uint32_t b) {
  return !is_nan(a) && !is_nan(b) && !equal(a, b) && rank(a) < rank(b);
}

uint32_t floor(uint32_t a) {
  if (is_nan(a)) return kNan;
  if (is_zero(a)) return a;
  const bool negative = (a & kSign) != 0;
  if (exponent(a) < 0) return negative ? kSign | kOne : 0;
  const uint32_t mask = fraction_mask(a);
  return (negative ? a + mask : a) & ~mask;
}

uint32_t round(uint32_t a) {
  if (is_nan(a)) return kNan;
  if (exponent(a) < 0) return (a & kSign) | ((a & kMagnitude) > kHalf ? kOne : 0);
  const int count = kFractionBits - exponent(a);
  // From 1 to 2 the units bit is the exponent's lowest, which is set, as 1 is odd.
  return count <= 0 ? a : static_cast<uint32_t>(shift_to_nearest_even(a, count) << count);
}

uint32_t from_int(int32_t a) {
  const int64_t magnitude = a < 0 ? -int64_t{a} : a;
  return pack({a < 0 ? kSign : 0, static_cast<uint64_t>(magnitude), 0});
}

int32_t to_int(uint32_t a) {
  if (is_nan(a) || exponent(a) < 0) return 0;
  const Unpacked x = unpack(a);
  using Limits = std::numeric_limits<int32_t>;
  if (exponent(a) >= Limits::digits) return x.sign != 0 ? Limits::min() : Limits::max();
  const auto magnitude = static_cast<int32_t>((x.significand << exponent(a)) >> kFractionBits);
  return x.sign != 0 ? -magnitude : magnitude;
}

uint32_t from_small(const SmallFloat& format, uint32_t code) {
  const uint32_t sign = (code >> format.sign_bit()) != 0 ? kSign : 0;
  const uint32_t magnitude = code & ((1U << format.sign_bit()) - 1);
  if (magnitude > format.largest) return magnitude == format.overflow ? sign | kInfinity : kNan;
  const int binade = std::max(static_cast<int>(magnitude >> format.fraction_bits) - 1, 0);
  return pack({sign, magnitude - (static_cast<uint32_t>(binade) << format.fraction_bits),
               binade + format.least_exponent() - format.fraction_bits});
}

uint16_t to_bf16(uint32_t a) {
  return static_cast<uint16_t>(shift_to_nearest_even(is_nan(a) ? kNan : a, 16));
}

uint32_t to_small(const SmallFloat& format, uint32_t a) {
  if (is_nan(a)) return format.nan;
  const uint32_t sign = (a >> 31) << format.sign_bit();
  if (is_zero(a)) return sign;
  const Unpacked x = unpack(a);
  const int binade = std::max(exponent(a) - format.least_exponent(), 0);
  const int dropped = binade + format.least_exponent() - format.fraction_bits - x.power;
  const uint64_t magnitude = (static_cast<uint64_t>(binade) << format.fraction_bits) +
                             shift_to_nearest_even(x.significand, std::min(dropped, 63));
  return sign | static_cast<uint32_t>(std::min<uint64_t>(magnitude, format.overflow));
}

}  // namespace tilery::arch::binary32
