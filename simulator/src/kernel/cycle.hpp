#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace tilery::simulator {

/// Cycles of the core clock. A moment counts from the start of the current command, so that no
/// result depends on when the command ran.
using Cycle = int64_t;
inline constexpr Cycle kNever = std::numeric_limits<Cycle>::max();

/// A launch this long hits the watchdog whatever its setting, which keeps time from overflowing.
inline constexpr Cycle kLongestLaunch = Cycle{1} << 42;

/// Rounds up, forgiving the error of the floating-point arithmetic that made `value`.
inline int64_t whole(double value) { return static_cast<int64_t>(value + 0.999); }

/// Counts the cycles that a series of intervals covers, exactly at any moment.
class Meter {
 public:
  /// Adds the cycles from `begin` up to `end`. No interval begins before an earlier one.
  void cover(Cycle begin, Cycle end) {
    if (begin > end_) {
      closed_ += end_ - begin_;
      begin_ = begin;
    }
    end_ = std::max({end_, begin, end});
  }
  /// Ends an interval that was left open with `kNever`.
  void close(Cycle now) {
    if (end_ != kNever) return;
    if (now < begin_) begin_ = now;
    end_ = now;
  }
  [[nodiscard]] Cycle until(Cycle now) const {
    return closed_ + std::clamp(now, begin_, end_) - begin_;
  }

 private:
  Cycle closed_ = 0;
  Cycle begin_ = 0;
  Cycle end_ = 0;
};

}  // namespace tilery::simulator
