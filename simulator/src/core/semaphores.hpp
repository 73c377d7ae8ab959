#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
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
  /// Those in `mask` that hold less than `amount`. With a `link`, of those link semaphores.
  [[nodiscard]] uint32_t lacking(uint32_t mask, int64_t amount, int64_t link = kNoLink) const;
  /// None may be lacking. Orders `taker` after the givers.
  void take(uint32_t mask, int64_t amount, RaceChecker& taker, int64_t link = kNoLink);

  /// Those that were given to since the last call.
  uint32_t collect_raised() { return std::exchange(raised_, 0); }
  [[nodiscard]] bool any_raised() const { return raised_ != 0; }

 private:
  struct Gift {
    int64_t amount;
    SharedHistory history;
  };
  struct Semaphore {
    int64_t count = 0;
    std::deque<Gift> gifts;
  };

  Semaphore& find(int number, int64_t link) {
    return link == kNoLink ? own_[number] : linked_[{link, number}];
  }
  [[nodiscard]] int64_t count(int number, int64_t link) const;

  std::array<Semaphore, arch::kSemaphores> own_;
  std::map<std::pair<int64_t, int>, Semaphore> linked_;  ///< those that are not 0
  uint32_t raised_ = 0;
};

}  // namespace tilery::simulator
