#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "check/validate.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// The scratchpad's side of a copy: lets requests see each row as consecutive bytes, whatever its
/// stride. A transposed tile passes through a buffer several rows at a time, as in the hardware's
/// transposer, which is also what the host's caches need.
class LocalTile {
 public:
  /// `op` and `shape` must last until the copy is over.
  void begin(std::byte* scratchpad, const arch::Copy& op, const CopyShape& shape, bool is_store);

  /// `address` is that of the row's first element, and `row` its position along dimension 1. A
  /// load visits every row; a store only those with elements inside.
  void begin_row(int64_t address, int64_t row) {
    if (transposing_) return begin_transposed_row(address, row);
    row_ = address;
  }
  void end_row(int64_t row) {
    if (transposing_ && !is_store_ && row + 1 == block_end_) transpose_block();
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
  void begin_transposed_row(int64_t address, int64_t row);
  void transpose_block();

  std::byte* scratchpad_ = nullptr;
  const arch::Copy* op_ = nullptr;
  bool is_store_ = false;
  int64_t bytes_ = 0;

  // The current row, in the scratchpad or in the buffer.
  std::byte* base_ = nullptr;
  int64_t row_ = 0;
  int64_t step_ = 0;

  bool transposing_ = false;
  int64_t first_column_ = 0;
  int64_t columns_ = 0;
  int64_t first_row_ = 0;
  int64_t last_row_ = 0;  ///< one past
  int64_t pitch_ = 0;
  int64_t block_address_ = 0;
  int64_t block_begin_ = 0;
  int64_t block_end_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace tilery::simulator
