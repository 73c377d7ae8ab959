#pragma once

#include <cstdint>

namespace tilery::arch {

/// The sum of `cost(rows, columns)` over the blocks that cover a rectangle, ragged edges included.
template <class Cost>
int64_t over_blocks(int64_t rows, int64_t columns, int64_t height, int64_t width, Cost cost) {
  const auto along_columns = [&](int64_t block_rows) {
    const int64_t rest = columns % width;
    return columns / width * cost(block_rows, width) + (rest > 0 ? cost(block_rows, rest) : 0);
  };
  return rows / height * along_columns(height) +
         (rows % height > 0 ? along_columns(rows % height) : 0);
}

}  // namespace tilery::arch
