#include "core/tile_mover.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "datapath/datapath.hpp"

namespace tilery::simulator {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kSquareBytes = 16;

/// Calls `visit` with a zero of the unsigned type that is `bytes` wide.
template <class Visit>
void with_width(int64_t bytes, Visit visit) {
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 2) return visit(uint16_t{});
  visit(uint8_t{});
}

void copy_strided(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
                  int64_t count, int64_t bytes) {
  with_width(bytes, [&](auto element) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_step, from + i * from_step, sizeof element);
    }
  });
}

/// Transposes 16 bytes a side in vector registers: each round interleaves rows half a square apart.
template <class Element>
void transpose_square(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch) {
  constexpr size_t kSide = kSquareBytes / sizeof(Element);
  using Row [[gnu::vector_size(kSquareBytes)]] = Element;
  const auto interleave = []<size_t... I>(Row a, Row b, Row* pair, std::index_sequence<I...>) {
    pair[0] = __builtin_shufflevector(a, b, (I / 2 + I % 2 * kSide)...);
    pair[1] = __builtin_shufflevector(a, b, (I / 2 + I % 2 * kSide + kSide / 2)...);
  };
  Row rows[kSide];
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + i * from_pitch, kSquareBytes);
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
    Row next[kSide];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      interleave(rows[i], rows[i + kSide / 2], &next[2 * i], std::make_index_sequence<kSide>{});
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) std::memcpy(to + i * to_pitch, &rows[i], kSquareBytes);
}

/// `from` has `rows` of `columns`. Pitches are in bytes.
void transpose(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch,
               int64_t rows, int64_t columns, int64_t bytes) {
  const int64_t side = kSquareBytes / bytes;
  const int64_t whole_rows = rows & -side;
  const int64_t whole_columns = columns & -side;
  with_width(bytes, [&](auto element) {
    for (int64_t column = 0; column < whole_columns; column += side) {
      for (int64_t row = 0; row < whole_rows; row += side) {
        transpose_square<decltype(element)>(to + column * to_pitch + row * bytes, to_pitch,
                                            from + row * from_pitch + column * bytes, from_pitch);
      }
    }
  });
  for (int64_t row = whole_rows; row < rows; ++row) {
    copy_strided(to + row * bytes, to_pitch, from + row * from_pitch, bytes, whole_columns, bytes);
  }
  for (int64_t column = whole_columns; column < columns; ++column) {
    copy_strided(to + column * to_pitch, bytes, from + column * bytes, from_pitch, rows, bytes);
  }
}

void fill(const arch::Copy& op, std::byte* to, int64_t step, int64_t count, int64_t bytes) {
  if (count == 0) return;
  if (op.fill == 0 && step == bytes) {
    std::memset(to, 0, count * bytes);
  } else {
    const auto* bits = reinterpret_cast<const std::byte*>(&op.fill);
    copy_strided(to, step, bits, 0, step == 0 ? 1 : count, bytes);
  }
}

}  // namespace

TileMover::Rows TileMover::rows_of(const arch::Copy& op, const Strip& strip, bool transposed) {
  const int64_t bytes = arch::element_bytes(op.type);
  if (!transposed) {
    return {scratchpad_ + strip.local, op.local_stride[1] * bytes, op.local_stride[0] * bytes};
  }
  const int64_t pitch = strip.columns * bytes + kCacheLine;  // or rows would share cache sets
  if (std::ssize(buffer_) < strip.rows * pitch) buffer_.resize(strip.rows * pitch);
  return {buffer_.data(), pitch, bytes};
}

// The host's own prefetcher follows a long row, but not the jump to the next.
inline void TileMover::prefetch_after(const arch::Copy& op, const Strip& strip, int64_t row,
                                      int64_t bytes) const {
  constexpr int64_t kRowsAhead = 8;
  constexpr int64_t kMostBytes = 512;
  if (row + kRowsAhead >= strip.inside_rows.size()) return;
  global_.prefetch(strip.global + (row + kRowsAhead) * op.global_stride[1] * bytes,
                   std::min(strip.inside_columns.size() * bytes, kMostBytes));
}

void TileMover::load(const arch::Copy& op, const Strip& strip, bool transposed) {
  const int64_t bytes = arch::element_bytes(op.type);
  const auto [corner, row_step, step] = rows_of(op, strip, transposed);
  const auto [first, last] = strip.inside_columns;
  for (int64_t row = 0; row < strip.rows; ++row) {
    std::byte* const to = corner + row * row_step;
    if (!strip.inside_rows.holds(row)) {
      fill(op, to, step, strip.columns, bytes);
      continue;
    }
    const int64_t inside_row = row - strip.inside_rows.first;
    const int64_t address = strip.global + inside_row * op.global_stride[1] * bytes;
    prefetch_after(op, strip, inside_row, bytes);
    if (first > 0) fill(op, to, step, first, bytes);
    if (op.global_stride[0] == 1 && step == bytes) {
      global_.read(address, to + first * step, (last - first) * bytes);
    } else {
      for (int64_t i = 0; i < last - first; ++i) {
        global_.read(address + i * op.global_stride[0] * bytes, to + (first + i) * step, bytes);
      }
    }
    if (last < strip.columns) fill(op, to + last * step, step, strip.columns - last, bytes);
  }
  if (transposed) {
    transpose(scratchpad_ + strip.local, op.local_stride[0] * bytes, corner, row_step, strip.rows,
              strip.columns, bytes);
  }
}

inline void TileMover::store_run(const arch::Copy& op, int64_t address, const std::byte* from,
                                 int64_t count, int64_t bytes) {
  if (op.add == 0) return global_.write(address, from, count * bytes);
  alignas(kCacheLine) std::array<std::byte, 1024> sums;
  for (int64_t done = 0; done < count * bytes; done += std::ssize(sums)) {
    const int64_t part = std::min(count * bytes - done, std::ssize(sums));
    global_.read(address + done, sums.data(), part);
    add_elements(op.type, sums.data(), from + done, part / bytes);
    global_.write(address + done, sums.data(), part);
  }
}

void TileMover::store(const arch::Copy& op, const Strip& strip, bool transposed) {
  const int64_t bytes = arch::element_bytes(op.type);
  const auto [corner, row_step, step] = rows_of(op, strip, transposed);
  if (transposed) {
    transpose(corner, row_step, scratchpad_ + strip.local, op.local_stride[0] * bytes,
              strip.columns, strip.rows, bytes);
  }
  for (int64_t row = 0; row < strip.rows; ++row) {
    const std::byte* const from = corner + row * row_step;
    const int64_t address = strip.global + row * op.global_stride[1] * bytes;
    prefetch_after(op, strip, row, bytes);
    if (op.global_stride[0] == 1 && step == bytes) {
      store_run(op, address, from, strip.columns, bytes);
    } else {
      for (int64_t i = 0; i < strip.columns; ++i) {
        store_run(op, address + i * op.global_stride[0] * bytes, from + i * step, 1, bytes);
      }
    }
  }
}

}  // namespace tilery::simulator
