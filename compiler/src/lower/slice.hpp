// The part of a shared tile that one core fetches; see `tile::Multicast`.
#pragma once

#include "lower/core.hpp"

namespace tilery::compiler {

struct Slice {
  /// Slices past the last are empty.
  Slice(const tile::Op& load, int64_t number);

  /// The loops that bring new tiles to fetch.
  [[nodiscard]] AxisSet loops() const { return op.loops & ~op.kept; }
  /// Its load from the tile with this number, without a local address or semaphores.
  [[nodiscard]] tile::Copy load(Core& core, tile::Operand number) const;
  /// Its store, which is one run, without addresses or semaphores.
  [[nodiscard]] tile::Copy store() const;

  const tile::Op& op;
  int64_t start;   ///< along the sliced dimension
  int64_t length;  ///< likewise
  int64_t offset;  ///< in bytes, within the tile
};

}  // namespace tilery::compiler
