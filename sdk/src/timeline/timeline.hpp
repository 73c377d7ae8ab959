#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "timeline/bandwidth.hpp"
#include "timeline/slices.hpp"

namespace tilery::timeline {

/// The rows of the outline. Each slice of one lies within a slice of the row before.
enum OutlineRow { kLaunches, kSteps, kKernels };

/// What one launch did, or many end to end. Times are nanoseconds.
struct Timeline {
  static constexpr int64_t kMaxOutlineSlices = 50'000;

  explicit Timeline(int64_t max_slices) : engines(max_slices) {}

  void append(const Timeline& later) {
    outline.append(later.outline, length);
    engines.append(later.engines, length);
    bandwidth.append(later.bandwidth, length, later.length);
    length += later.length;
    chips = std::max(chips, later.chips);
  }

  Slices outline{kMaxOutlineSlices};
  Slices engines;
  Bandwidth bandwidth;
  double length = 0;
  int64_t chips = 1;
};

/// In the Trace Event Format. It adds its own notes on what was merged.
std::string to_json(const Timeline& timeline, std::vector<std::string> notes);

}  // namespace tilery::timeline
