// The semaphores under which one core's engines hand tiles to each other.
#pragma once

#include "lower/layout.hpp"

namespace tilery::compiler {

struct Handshake {
  tile::Operand wait;
  tile::Operand signal;
};

/// `full` counts the slots of a tile that its reader may use and, if slots are reused, `free` those
/// that its writer may fill. Each side takes one at its first operation and gives the other at its
/// last. An operation in deeper loops than the tile's does so only in their first or last
/// iteration, through masks in registers, so that the arrays never drain for a `sync`.
class Protocol {
 public:
  /// `ops` are those that this core runs.
  Protocol(Core& core, const Layout& layout, std::vector<const tile::Op*> ops);

  [[nodiscard]] Handshake of(const tile::Op& op) const;
  void begin(Steps& steps) const;
  /// Leaves the semaphores at 0, and the store engine with nothing unfinished before it.
  void end(Steps& steps) const;

 private:
  Core& core_;
  std::vector<const tile::Op*> ops_;
  Shape free_;  // of each tile, as a mask, or 0
  Shape full_;
  std::map<int64_t, int64_t> credits_;  // the semaphores that start at each count
};

}  // namespace tilery::compiler
