#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "check/hardware_checks.hpp"
#include "core/unit.hpp"
#include "tilery/arch/core_set.hpp"
#include "values/transfer.hpp"

namespace tilery::simulator {

/// Has a copy's bytes moved, in far longer runs than the requests that are timed. That is as good,
/// since nothing else may touch them until the copy has finished. A long copy goes in pieces,
/// spread over its simulated time, so that the host is never held for long.
class CopyMover {
 public:
  CopyMover(CoreParts& core, bool is_store);

  /// The copy is valid, and a store has something inside. Its addresses are within chip `place`.
  void start(const arch::Copy& op, const CopyShape& shape, int64_t place, Cycle now);

  /// From this address of the scratchpad, once all that came before has been moved.
  int64_t read_index(int64_t address);
  /// For each index that is inside, in order. It is valid, and selects `bytes`.
  void select(int64_t index, const Footprint& bytes);

  /// Moves at least what the transfer port could have by now.
  void keep_up(Cycle now) {
    while (!pieces_.empty() && paid_until_ <= now) move_piece();
  }
  void finish() {
    while (!pieces_.empty()) move_piece();
  }

 private:
  /// Adds the positions from `begin` up to `end` along dimension 4, `shift` places further on in
  /// global memory, to be moved before any that are waiting.
  void add_slabs(int64_t begin, int64_t end, int64_t shift);
  void move_piece();

  CoreParts& core_;
  const bool is_store_;
  Transfer whole_;   ///< whose `global` is an address, not yet an offset
  Footprint reach_;  ///< the global bytes of the pieces
  int64_t chip_base_ = 0;
  std::optional<arch::CoreSet> receivers_;  ///< of a store to other cores
  int64_t position_ = 0;                    ///< of the next index
  std::vector<Transfer> pieces_;            ///< the next is last
  Cycle paid_until_ = 0;
};

}  // namespace tilery::simulator
