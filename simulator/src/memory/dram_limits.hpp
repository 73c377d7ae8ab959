// What a channel's controller must wait for, besides the banks and the pins.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace tilery::simulator {

/// The reads that a controller can choose among. They enter in order while it holds fewer bursts
/// than its capacity, and leave in the order that they start.
class ReadQueue {
 public:
  explicit ReadQueue(int64_t capacity)
      : capacity_(capacity),
        mask_(std::bit_ceil(static_cast<size_t>(capacity)) - 1),
        entries_(mask_ + 1) {}

  void clear() {
    head_ = tail_ = 0;
    held_ = room_ = 0;
  }
  /// The slot from which there is room for the next.
  [[nodiscard]] int64_t room() const { return room_; }
  [[gnu::always_inline]] void add(int64_t start, int64_t bursts) {
    const int64_t entry = start << kBurstBits | bursts;
    size_t at = tail_++;
    for (; at != head_ && entries_[(at - 1) & mask_] > entry; --at) {
      entries_[at & mask_] = entries_[(at - 1) & mask_];
    }
    entries_[at & mask_] = entry;
    for (held_ += bursts; held_ >= capacity_; ++head_) {
      const int64_t first = entries_[head_ & mask_];
      held_ -= first & ((1 << kBurstBits) - 1);
      room_ = std::max(room_, first >> kBurstBits);
    }
  }

 private:
  static constexpr int kBurstBits = 10;

  int64_t capacity_;
  size_t mask_;
  size_t head_ = 0;
  size_t tail_ = 0;
  int64_t held_ = 0;
  int64_t room_ = 0;
  std::vector<int64_t> entries_;  ///< a sorted ring of starts, each with its bursts
};

/// Rows open at least tRRD apart, and at most four in any tFAW.
class ActivateLimit {
 public:
  ActivateLimit(int64_t gap, int64_t window) : gap_(gap), window_(window) {}

  void clear() { *this = {gap_, window_}; }
  /// When the next may open.
  [[nodiscard]] int64_t ready() const { return ready_; }
  void hold_until(int64_t time) { ready_ = std::max(ready_, time); }
  /// Takes the first turn from `time` on.
  [[gnu::always_inline]] void take(int64_t time) {
    time = std::max(time, ready_);
    window_ends_[taken_++ % window_ends_.size()] = time + window_;
    ready_ = std::max(time + gap_, window_ends_[taken_ % window_ends_.size()]);
  }

 private:
  int64_t gap_;
  int64_t window_;
  int64_t ready_ = 0;
  size_t taken_ = 0;
  std::array<int64_t, 4> window_ends_{};
};

}  // namespace tilery::simulator
