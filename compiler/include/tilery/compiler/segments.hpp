// Internal. How the chip walks a ragged axis: by a table of blocks, which it makes from the groups'
// ends. Each block is some rows of one group, so a group without rows has no block.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tilery {

struct Segments {
  /// The int32 of each of the table's entries. Entry 0 has the number of blocks in each, and the
  /// blocks follow in the order of their rows. Rows past the last end have the group `groups`.
  enum Field : uint8_t { kGroup, kFirstRow, kRows, kFields };

  using Table = std::vector<int32_t>;

  int64_t rows = 0;
  int64_t groups = 0;  ///< 0 if there is no ragged axis
  int64_t block = 0;   ///< the most rows of a block
  /// So many rows come from each token, and no two of them are in one group. It serves estimates
  /// alone, and never changes a result.
  int64_t choices = 1;
  /// If not 0, the rows choose among so many groups, which `parts` chips divide. A chip's table has
  /// blocks only for the rows of its own `groups`, which come first.
  int64_t all_groups = 0;
  int64_t parts = 1;

  [[nodiscard]] int64_t max_blocks() const;
  /// If tokens choose uniformly, as is the next.
  [[nodiscard]] double expected_rows() const;
  [[nodiscard]] double expected_blocks() const;
  /// Each part's table for a typical draw, the busiest first. The group of rank `r` in popularity
  /// is chosen in proportion to `r` to the power `-skew`. Equal layers get equal draws, so that one
  /// can stand for them all. `quantile` picks among the draws, by the matrices that they read.
  [[nodiscard]] std::vector<Table> drawn_tables(double skew, double quantile = 0.5) const;
  /// The blocks of such a table, and its rows.
  static std::pair<int64_t, int64_t> load_of(const Table& table);
  bool operator==(const Segments&) const = default;
};

}  // namespace tilery
