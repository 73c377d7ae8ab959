// A matrix whose rows and columns each run over a group of a tensor's axes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "cpu/walk.hpp"

namespace tilery::cpu {

/// A stretch of the elements of a group of axes, and where each lies in one tensor.
class Stretch {
 public:
  explicit Stretch(const Layout& group) : walk_(group) {}

  /// `count` is at least 1.
  void cover(int64_t first, int64_t count) {
    positions_.resize(count);
    walk_.seek(first);
    walk_.positions(count, positions_.data());
    is_even_ = first % walk_.run_length() + count <= walk_.run_length();
  }
  [[nodiscard]] int64_t size() const { return std::ssize(positions_); }
  [[nodiscard]] const int64_t* positions() const { return positions_.data(); }
  int64_t operator[](int64_t i) const { return positions_[i]; }

  /// The distance between most neighbours, and whether it is that between all.
  [[nodiscard]] int64_t step() const { return walk_.stride(); }
  [[nodiscard]] bool is_even() const { return is_even_; }

 private:
  Walk walk_;
  std::vector<int64_t> positions_;
  bool is_even_ = false;
};

/// One tile of a batch of matrices.
struct Tile {
  Stretch batch, rows, columns;

  /// Whether elements lie closer along a row than down a column.
  [[nodiscard]] bool is_by_rows() const {
    return rows.size() == 1 ||
           (columns.size() > 1 && std::abs(columns.step()) <= std::abs(rows.step()));
  }

  /// Calls `visit(i, j, position)` for every element, in an order that suits the tensor's memory.
  /// That is `data`, with elements of `bytes` each, and is only prefetched here.
  template <typename Visit>
  void for_each(const std::byte* data, int64_t bytes, Visit visit) const {
    constexpr int64_t kAhead = 8;  // rows
    const auto prefetch = [=](int64_t first, int64_t count) {
      for (int64_t at = 0; at < count * bytes; at += 64)
        __builtin_prefetch(data + first * bytes + at);
    };
    const int64_t height = rows.size();
    const int64_t width = columns.size();
    const int64_t* const row_at = rows.positions();
    const int64_t* const column_at = columns.positions();
    const int64_t base = batch[0];
    if (columns.is_even() && columns.step() == 1 && width > 1) {
      for (int64_t i = 0; i < height; ++i) {
        if (i + kAhead < height) prefetch(base + row_at[i + kAhead] + column_at[0], width);
        const int64_t first = base + row_at[i] + column_at[0];
        for (int64_t j = 0; j < width; ++j) visit(i, j, first + j);
      }
    } else if (is_by_rows() || !rows.is_even()) {
      for (int64_t i = 0; i < height; ++i) {
        const int64_t first = base + row_at[i];
#pragma GCC unroll 8
        for (int64_t j = 0; j < width; ++j) visit(i, j, first + column_at[j]);
      }
    } else {
      constexpr int64_t kStrip = 16;  // rows: few enough for both sides to stay in the cache
      const int64_t step = rows.step();
      for (int64_t top = 0; top < height; top += kStrip) {
        const int64_t count = std::min(kStrip, height - top);
        for (int64_t j = 0; j < width; ++j) {
          const int64_t first = base + row_at[top] + column_at[j];
          if (top + kStrip < height) prefetch(first + kStrip * step, 1);
#pragma GCC unroll 8
          for (int64_t i = 0; i < count; ++i) visit(top + i, j, first + i * step);
        }
      }
    }
  }
};

}  // namespace tilery::cpu
