#include "core/local_tile.hpp"

#include <cstring>
#include <utility>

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

}  // namespace

void LocalTile::begin(std::byte* scratchpad, const arch::Copy& op, bool is_store, bool transposed) {
  scratchpad_ = base_ = scratchpad;
  op_ = &op;
  is_store_ = is_store;
  transposed_ = transposed;
  bytes_ = arch::element_bytes(op.type);
  step_ = transposed ? bytes_ : op.local_stride[0] * bytes_;
}

void LocalTile::begin_strip(int64_t address, int64_t rows, int64_t columns) {
  strip_ = scratchpad_ + address;
  rows_ = rows;
  columns_ = columns;
  pitch_ = columns * bytes_ + kCacheLine;  // padded, or rows would share cache sets
  if (std::ssize(buffer_) < rows * pitch_) buffer_.resize(rows * pitch_);
  base_ = buffer_.data();
  if (is_store_) {
    transpose(base_, pitch_, strip_, op_->local_stride[0] * bytes_, columns, rows, bytes_);
  }
}

void LocalTile::write_strip() {
  transpose(strip_, op_->local_stride[0] * bytes_, base_, pitch_, rows_, columns_, bytes_);
}

std::byte* LocalTile::run_buffer(int64_t count) {
  if (std::ssize(buffer_) < count * bytes_) buffer_.resize(count * bytes_);
  return buffer_.data();
}

void LocalTile::scatter(int64_t column, int64_t count) {
  copy_strided(at(column), step_, buffer_.data(), bytes_, count, bytes_);
}

std::byte* LocalTile::gather(int64_t column, int64_t count) {
  std::byte* const run = run_buffer(count);
  copy_strided(run, bytes_, at(column), step_, count, bytes_);
  return run;
}

void LocalTile::fill(int64_t column, int64_t count) {
  if (op_->fill == 0 && step_ == bytes_) {
    std::memset(at(column), 0, count * bytes_);
  } else {
    const auto* bits = reinterpret_cast<const std::byte*>(&op_->fill);
    copy_strided(at(column), step_, bits, 0, step_ == 0 ? 1 : count, bytes_);
  }
}

}  // namespace tilery::simulator
