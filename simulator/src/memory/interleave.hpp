// Address arithmetic that runs for every request, and so avoids the host's division.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace tilery::simulator {

constexpr int log2_floor(int64_t value) {
  return 63 - std::countl_zero(static_cast<uint64_t>(value));
}

/// Exact for values from 0 to 2^62 / divisor.
class Divider {
 public:
  explicit Divider(int64_t divisor)
      : divisor_(divisor), reciprocal_((uint64_t{1} << 63) / static_cast<uint64_t>(divisor) + 1) {}

  [[nodiscard]] int64_t divisor() const { return divisor_; }
  [[nodiscard]] int64_t floor(int64_t value) const {
    return static_cast<int64_t>(__uint128_t{2 * static_cast<uint64_t>(value)} * reciprocal_ >> 64);
  }
  [[nodiscard]] int64_t ceil(int64_t value) const { return floor(value + divisor_ - 1); }

 private:
  int64_t divisor_;
  uint64_t reciprocal_;
};

/// Interleaves blocks over channels or banks, a line of one each at a time. Each line is rotated by
/// the exclusive-or of its number's digits, so that a power-of-two stride reaches all of them too.
class Interleave {
 public:
  /// No block's number is more than `blocks`.
  Interleave(int64_t ways, int64_t blocks)
      : ways_(ways),
        digit_bits_(log2_floor(2 * ways - 1)),
        digit_mask_((int64_t{1} << digit_bits_) - 1),
        is_power_of_two_(ways == digit_mask_ + 1) {
    if (ways == 1) return;
    while ((blocks / ways) >> (2 * half_bits_) != 0) half_bits_ += digit_bits_;
    half_mask_ = (int64_t{1} << half_bits_) - 1;
    rotations_.resize(half_mask_ + 1);
    for (int64_t i = 1; i <= half_mask_; ++i) {
      rotations_[i] = static_cast<uint16_t>(rotations_[i >> digit_bits_] ^ (i & digit_mask_));
    }
  }

  struct Place {
    int64_t way;
    int64_t line;
  };
  [[nodiscard]] Place place(int64_t block) const {
    if (is_power_of_two_) [[likely]] {
      const int64_t line = block >> digit_bits_;
      return {(block + rotation(line)) & digit_mask_, line};
    }
    const int64_t ways = ways_.divisor();
    const int64_t line = ways_.floor(block);
    const int64_t way = block - line * ways + rotation(line);
    return {way - ways_.floor(way) * ways, line};
  }

 private:
  /// Folds the two halves of the number, and looks up the rest.
  [[nodiscard]] int64_t rotation(int64_t line) const {
    return rotations_[(line ^ line >> half_bits_) & half_mask_];
  }

  Divider ways_;
  int digit_bits_;
  int64_t digit_mask_;
  bool is_power_of_two_;
  int half_bits_ = 0;  ///< a whole number of digits
  int64_t half_mask_ = 0;
  std::vector<uint16_t> rotations_{0};
};

}  // namespace tilery::simulator
