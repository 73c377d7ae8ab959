#pragma once

#include <cstdint>
#include <cstdlib>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// Where everything lies on a mesh. Cores fill its rows in order, and a last row that they do not
/// fill still has its routers. What is at an edge lies one hop outside, at -1, `columns` or `rows`.
struct MeshGrid {
  struct Node {
    int64_t x = 0;
    int64_t y = 0;
  };

  explicit MeshGrid(const ChipSpec& chip);

  [[nodiscard]] Node core(int64_t number) const { return {number % columns, number / columns}; }
  /// Even channels are spread along the west edge, and odd ones along the east.
  [[nodiscard]] Node dram_channel(int64_t number) const;
  /// Banks are spread over the cores' routers.
  [[nodiscard]] Node sram_bank(int64_t number) const;
  /// The host and other chips have one at each end of each column, numbered round and round.
  [[nodiscard]] Node gateway(int64_t number) const {
    return {number / 2 % columns, number % 2 == 0 ? -1 : rows};
  }

  static int64_t hops(Node from, Node to) {
    return std::abs(from.x - to.x) + std::abs(from.y - to.y);
  }

  int64_t cores;
  int64_t channels;
  int64_t banks;
  int64_t columns;
  int64_t rows;
};

}  // namespace tilery::arch
