// Address arithmetic that runs for every request, and so avoids the host's division.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tilery::simulator {

constexpr int log2_floor(int64_t value) {
  return 63 - std::countl_zero(static_cast<uint64_t>(value));
}

/// Exact for values from 0 to 2^63 / divisor.
class Divider {
 public:
  explicit Divider(int64_t divisor)
      : divisor_(divisor), reciprocal_((uint64_t{1} << 63) / static_cast<uint64_t>(divisor) + 1) {}

  [[nodiscard]] int64_t divisor() const { return divisor_; }
  [[nodiscard]] int64_t floor(int64_t value) const {
    return static_cast<int64_t>(__uint128_t{static_cast<uint64_t>(value)} * reciprocal_ >> 63);
  }
  [[nodiscard]] int64_t ceil(int64_t value) const { return floor(value + divisor_ - 1); }

 private:
  int64_t divisor_;
  uint64_t reciprocal_;
};

/// Deals blocks out to channels or banks, a line of one each at a time. Each line is rotated by the
/// exclusive-or of its number's digits, so that a power-of-two stride reaches all of them too.
class Interleave {
 public:
  /// Block numbers are below `blocks`.
  Interleave(int64_t ways, int64_t blocks)
      : ways_(ways),
        digit_bits_(log2_floor(2 * ways - 1)),
        digit_mask_((int64_t{1} << digit_bits_) - 1),
        line_bits_(ways == 1 ? 0 : std::min(log2_floor(blocks / ways + 1) + 1, kMostLineBits)) {}

  struct Place {
    int64_t way;
    int64_t line;
  };
  [[nodiscard]] Place place(int64_t block) const {
    const int64_t ways = ways_.divisor();
    const bool is_power_of_two = ways == digit_mask_ + 1;
    const int64_t line = is_power_of_two ? block >> digit_bits_ : ways_.floor(block);
    int64_t folded = line;
    for (int shift = digit_bits_; shift < line_bits_; shift *= 2) {
      folded ^= folded >> shift;
    }
    if (is_power_of_two) return {(block + folded) & digit_mask_, line};
    const int64_t way = block - line * ways + (folded & digit_mask_);
    return {way - ways_.floor(way) * ways, line};
  }

 private:
  static constexpr int kMostLineBits = 32;

  Divider ways_;
  int digit_bits_;
  int64_t digit_mask_;
  int line_bits_;
};

}  // namespace tilery::simulator
