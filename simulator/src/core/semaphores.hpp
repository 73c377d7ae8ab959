#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <utility>

#include "check/race_detector.hpp"
#include "core/core.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// One core's semaphores. For race detection, counts are taken in the order they were given.
class Semaphores {
 public:
  void clear();
  /// Throws a `semaphore_overflow` fault.
  void give(const Signal& signal);
  /// Those in `mask` that hold less than `amount`.
  [[nodiscard]] uint32_t lacking(uint32_t mask, int64_t amount) const;
  /// None may be lacking. Orders `taker` after the givers.
  void take(uint32_t mask, int64_t amount, RaceChecker& taker);

  /// Those that were given to since the last call.
  uint32_t collect_raised() { return std::exchange(raised_, 0); }
  [[nodiscard]] bool any_raised() const { return raised_ != 0; }

 private:
  struct Gift {
    int64_t amount;
    SharedHistory history;
  };
  std::array<int64_t, arch::kSemaphores> counts_{};
  std::array<std::deque<Gift>, arch::kSemaphores> gifts_;
  uint32_t raised_ = 0;
};

}  // namespace tilery::simulator
