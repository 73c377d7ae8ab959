#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// The scratchpad's side of a copy: lets requests see each row as consecutive bytes, whatever its
/// stride. A transposed tile passes through a buffer a strip at a time, as in the hardware's
/// transposer, which is also what the host's caches need.
class LocalTile {
 public:
  /// `op` must last until the copy is over.
  void begin(std::byte* scratchpad, const arch::Copy& op, bool is_store, bool transposed);

  /// Of a transposed tile. `address` is that of the strip's first element.
  void begin_strip(int64_t address, int64_t rows, int64_t columns);
  /// Follows the last row of a load's strip.
  void write_strip();

  /// The row's first element is at `address`. If it is transposed, it is the strip's `row`, and
  /// begins at the tile's `column`.
  void begin_row(int64_t address, int64_t row, int64_t column) {
    row_ = transposed_ ? row * pitch_ - column * bytes_ : address;
  }

  /// Where a load puts `count` elements, after which it calls `loaded`.
  std::byte* target(int64_t column, int64_t count) {
    return is_consecutive(count) ? at(column) : run_buffer(count);
  }
  void loaded(int64_t column, int64_t count) {
    if (!is_consecutive(count)) scatter(column, count);
  }
  void fill(int64_t column, int64_t count);
  /// The elements for a store.
  std::byte* source(int64_t column, int64_t count) {
    return is_consecutive(count) ? at(column) : gather(column, count);
  }

 private:
  [[nodiscard]] bool is_consecutive(int64_t count) const { return step_ == bytes_ || count == 1; }
  [[nodiscard]] std::byte* at(int64_t column) const { return base_ + (row_ + column * step_); }
  std::byte* run_buffer(int64_t count);
  void scatter(int64_t column, int64_t count);
  std::byte* gather(int64_t column, int64_t count);

  std::byte* scratchpad_ = nullptr;
  const arch::Copy* op_ = nullptr;
  bool is_store_ = false;
  int64_t bytes_ = 0;

  // The current row, in the scratchpad or in the buffer.
  std::byte* base_ = nullptr;
  int64_t row_ = 0;
  int64_t step_ = 0;

  bool transposed_ = false;
  std::byte* strip_ = nullptr;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t pitch_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace tilery::simulator
