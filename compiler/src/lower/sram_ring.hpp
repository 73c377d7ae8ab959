// One core's part in passing a load through the shared SRAM; see `tile::Multicast`.
#pragma once

#include "lower/layout.hpp"
#include "lower/slice.hpp"

namespace tilery::compiler {

class RingWriter {
 public:
  using Operand = tile::Operand;

  /// The rings of all the groups of sharers begin at the global address `rings`. Every core must
  /// have taken the same semaphores so far.
  RingWriter(Core& core, const tile::Op& load, const Slots& slices, int64_t rings,
             const arch::ChipSpec& chip);

  /// Loads this core's slice of the tile with this number, if there is one, and passes it on.
  void fetch(Operand number, Steps& steps);
  /// The load of the current tile from its slot, which waits until every slice is there.
  [[nodiscard]] tile::Copy gather(Operand wait) const;

  [[nodiscard]] Slice slice() const { return {load_, member_}; }

  int64_t fetched;  ///< the semaphore that says that a slice is in the scratchpad

 private:
  [[nodiscard]] Operand slot(Operand number) const;

  Core& core_;
  const tile::Op& load_;
  const tile::Multicast& multicast_;
  Slots slices_;
  bool tells_all_;
  Shape sharers_;   // their cores
  int64_t member_;  // this one's place among them
  int64_t ring_;    // the address of theirs
  int64_t stored_;  // the first of their semaphores, which say that a slice is in its slot
};

}  // namespace tilery::compiler
