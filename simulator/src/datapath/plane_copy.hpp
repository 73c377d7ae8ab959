// Copies between two strided planes in the host's memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilery::simulator {

/// From one row to the next and from one column to the next, in bytes.
struct Steps {
  int64_t row = 0;
  int64_t column = 0;
};

struct PlaneShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t bytes = 0;  ///< of an element: 1, 2 or 4
};

/// A quick test, which may be false of a plane whose elements do not overlap.
bool has_distinct_elements(const PlaneShape& shape, Steps steps);

// Both have the effect of taking the elements in order, row after row, and touch nothing else.
void copy_plane(const PlaneShape& shape, std::byte* to, Steps target, const std::byte* from,
                Steps source);
/// `type` is fp32 or int32.
void add_plane(int64_t type, const PlaneShape& shape, std::byte* to, Steps target,
               const std::byte* from, Steps source);

}  // namespace tilery::simulator
