#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "memory/global_contents.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// A rectangle in one plane of a copy's tile.
struct Strip {
  struct Range {
    int64_t first = 0;
    int64_t last = 0;  ///< one past
    [[nodiscard]] bool holds(int64_t at) const { return at >= first && at < last; }
    [[nodiscard]] int64_t size() const { return last - first; }
  };

  int64_t rows = 0;
  int64_t columns = 0;
  // What is inside `begin` and `end`, counted from the strip's corner. The rest is fill.
  Range inside_rows;  ///< empty if nothing is inside
  Range inside_columns;
  int64_t local = 0;   ///< the address of the corner
  int64_t global = 0;  ///< the address of the first element that is inside
};

/// Moves a copy's bytes a strip at a time, row by row, while requests without data take the time.
/// Only a program with a race could tell that from moving each request's bytes with it.
class TileMover {
 public:
  TileMover(std::byte* scratchpad, GlobalContents& global)
      : scratchpad_(scratchpad), global_(global) {}

  /// A transposed strip passes through a buffer, as in the hardware's transposer.
  void load(const arch::Copy& op, const Strip& strip, bool transposed);
  /// All of a store's strip is inside.
  void store(const arch::Copy& op, const Strip& strip, bool transposed);

 private:
  /// Elements in the scratchpad or in the buffer. Steps are in bytes.
  struct Rows {
    std::byte* corner;
    int64_t row_step;
    int64_t column_step;
  };

  Rows rows_of(const arch::Copy& op, const Strip& strip, bool transposed);
  void prefetch_after(const arch::Copy& op, const Strip& strip, int64_t row, int64_t bytes) const;
  void store_run(const arch::Copy& op, int64_t address, const std::byte* from, int64_t count,
                 int64_t bytes);

  std::byte* scratchpad_;
  GlobalContents& global_;
  std::vector<std::byte> buffer_;
};

}  // namespace tilery::simulator
