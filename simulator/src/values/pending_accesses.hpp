#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace tilery::simulator {

/// The global addresses that a stream's unfinished jobs read, or write. Jobs count from 1. It may
/// name a job that does not touch an address, but never an earlier one than the last that does.
class PendingAccesses {
 public:
  /// The first `done` jobs are over.
  void add(int64_t begin, int64_t end, uint64_t job, uint64_t done) {
    const auto live = std::span(entries_).first(count_);
    count_ -=
        std::ranges::remove_if(live, [&](const Entry& each) { return each.job <= done; }).size();
    Entry* nearest = nullptr;
    int64_t least = 0;
    for (Entry& entry : std::span(entries_).first(count_)) {
      const int64_t gap = std::max(begin - entry.end, entry.begin - end);
      if (nearest != nullptr && gap >= least) continue;
      nearest = &entry;
      least = gap;
    }
    if (nearest == nullptr || (least >= 0 && count_ < entries_.size())) {
      entries_[count_++] = {begin, end, job};
    } else {
      *nearest = {std::min(begin, nearest->begin), std::max(end, nearest->end), job};
    }
  }

  /// 0 if there is none.
  [[nodiscard]] uint64_t last_job(int64_t begin, int64_t end) const {
    uint64_t last = 0;
    for (const Entry& entry : std::span(entries_).first(count_)) {
      if (entry.begin < end && begin < entry.end) last = std::max(last, entry.job);
    }
    return last;
  }

 private:
  struct Entry {
    int64_t begin = 0;
    int64_t end = 0;
    uint64_t job = 0;
  };
  std::array<Entry, 8> entries_{};
  size_t count_ = 0;
};

}  // namespace tilery::simulator
