#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/walk.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/progress.hpp"

namespace tilery::cpu {

/// Calls a progress callback every few milliseconds of work, within a node as well as between them.
class ProgressPoll {
 public:
  ProgressPoll(const Progress& progress, int64_t nodes) : progress_(progress), nodes_(nodes) {}

  /// Counts work on `elements` elements. Throws `Cancelled` if the callback says so.
  void beat(int64_t elements) {
    until_call_ -= elements;
    if (until_call_ <= 0) call();
  }

  void call() {
    until_call_ = kElementsPerCall;
    if (progress_ && !progress_("running", nodes_done_, nodes_)) throw Cancelled();
  }

  void finish_node() {
    ++nodes_done_;
    beat(nodes_done_ == nodes_ ? kElementsPerCall : kBlockSize);
  }

  /// Calls `work(count)` for blocks that add up to `elements`.
  template <typename Work>
  void in_blocks(int64_t elements, const Work& work) {
    for (; elements > 0; elements -= kBlockSize) {
      const int64_t count = std::min(elements, kBlockSize);
      work(count);
      beat(count);
    }
  }

 private:
  static constexpr int64_t kElementsPerCall = 1 << 20;

  const Progress& progress_;
  int64_t nodes_;
  int64_t nodes_done_ = 0;
  int64_t until_call_ = 0;
};

}  // namespace tilery::cpu
