#include "datapath/plane_copy.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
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
  constexpr int64_t kRows = kSide;  // signed, as a pitch may be negative
  Row rows[kSide];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) std::memcpy(&rows[i], from + i * from_pitch, kSquareBytes);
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
  for (int64_t i = 0; i < kRows; ++i) std::memcpy(to + i * to_pitch, &rows[i], kSquareBytes);
}

/// `from` has `rows` of `columns`. Pitches are in bytes.
void transpose(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch,
               int64_t rows, int64_t columns, int64_t bytes) {
  const int64_t side = kSquareBytes / bytes;
  const int64_t whole_rows = rows & -side;
  const int64_t whole_columns = columns & -side;
  with_width(bytes, [&](auto element) {
    // In bands that fill whole cache lines of the target.
    for (int64_t band = 0; band < whole_rows; band += kCacheLine / sizeof element) {
      const int64_t end = std::min<int64_t>(whole_rows, band + kCacheLine / sizeof element);
      for (int64_t column = 0; column < whole_columns; column += side) {
        for (int64_t row = band; row < end; row += side) {
          transpose_square<decltype(element)>(to + column * to_pitch + row * bytes, to_pitch,
                                              from + row * from_pitch + column * bytes, from_pitch);
        }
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

bool has_distinct_elements(const PlaneShape& shape, Steps steps) {
  const int64_t row = std::abs(steps.row);
  const int64_t column = std::abs(steps.column);
  return (column > 0 && row / column >= shape.columns) || (row > 0 && column / row >= shape.rows);
}

void copy_plane(const PlaneShape& shape, std::byte* to, Steps target, const std::byte* from,
                Steps source) {
  const auto [rows, columns, bytes] = shape;
  if (target.column == bytes && source.column == bytes) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * target.row, from + row * source.row, columns * bytes);
    }
  } else if (target.row == bytes && source.column == bytes &&
             has_distinct_elements(shape, target)) {
    transpose(to, target.column, from, source.row, rows, columns, bytes);
  } else if (target.column == bytes && source.row == bytes &&
             has_distinct_elements(shape, target)) {
    transpose(to, target.row, from, source.column, shape.columns, shape.rows, bytes);
  } else if (target.column == bytes && source.row == 0 && source.column == 0 &&
             std::count(from, from + bytes, *from) == bytes) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memset(to + row * target.row, static_cast<int>(*from), columns * bytes);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      copy_strided(to + row * target.row, target.column, from + row * source.row, source.column,
                   columns, bytes);
    }
  }
}

void add_plane(int64_t type, const PlaneShape& shape, std::byte* to, Steps target,
               const std::byte* from, Steps source) {
  constexpr int64_t kRun = 256;
  std::array<uint32_t, kRun> gathered{};
  const int64_t run = target.column == shape.bytes ? kRun : 1;
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t column = 0; column < shape.columns; column += run) {
      const int64_t count = std::min(run, shape.columns - column);
      const std::byte* terms = from + row * source.row + column * source.column;
      if (source.column != shape.bytes) {
        auto* const copy = reinterpret_cast<std::byte*>(gathered.data());
        copy_strided(copy, shape.bytes, terms, source.column, count, shape.bytes);
        terms = copy;
      }
      add_elements(type, to + row * target.row + column * target.column, terms, count);
    }
  }
}

}  // namespace tilery::simulator
