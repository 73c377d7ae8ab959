#pragma once

#include <chrono>
#include <cstdint>

namespace tilery::simulator {

/// Says when a slice of host time is over. Reading the host's clock costs as much as an event, so
/// work reports a rough cost and the clock is read only when enough has added up.
class Pacer {
 public:
  void begin_slice() { deadline_ = std::chrono::steady_clock::now() + kSlice; }
  void spend(int64_t nanoseconds) { unchecked_ += nanoseconds; }
  [[nodiscard]] bool slice_is_over() {
    if (unchecked_ < kCheckInterval) return false;
    unchecked_ = 0;
    return std::chrono::steady_clock::now() >= deadline_;
  }

 private:
  static constexpr std::chrono::milliseconds kSlice{15};
  static constexpr int64_t kCheckInterval = 100'000;

  std::chrono::steady_clock::time_point deadline_;
  int64_t unchecked_ = 0;
};

}  // namespace tilery::simulator
