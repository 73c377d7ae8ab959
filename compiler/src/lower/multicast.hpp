// One core's part in a direct multicast; see `tile::Multicast`.
#pragma once

#include <array>

#include "lower/protocol.hpp"
#include "lower/slice.hpp"

namespace tilery::compiler {

/// The sharer in the middle of a group leads it. It counts the others' signals and answers them all
/// at once, so that a tile costs the group a number of signals that is linear in its size.
class MulticastWriter {
 public:
  using Operand = tile::Operand;

  /// What each tile goes through. All but the first are the store engine's.
  enum class Stage {
    fetch,      ///< a sender loads its slice into its own slot
    report,     ///< each sharer tells the leader that its slot is free
    release,    ///< the leader tells them all that every slot is
    send,       ///< a sender stores its slice in the others' slots
    confirm,    ///< and tells the leader that it has arrived
    hand_over,  ///< the leader gives the tile to every sharer's reader
  };
  static constexpr std::array kStages = {Stage::fetch, Stage::report,  Stage::release,
                                         Stage::send,  Stage::confirm, Stage::hand_over};

  /// Every core must have taken the same semaphores so far, and have its `slots` in the same place.
  MulticastWriter(Core& core, const tile::Op& load, const Slots& slots);

  /// Comes once, before the stages.
  void begin(Steps& steps) const;
  /// Of the tile with this number, if there is one. `handshake` is that of the load.
  void add(Stage stage, Operand number, Handshake handshake, Steps& steps);

  const int64_t member;   ///< this core's place among the sharers
  const Slice slice;      ///< empty unless it is a sender
  const int64_t fetched;  ///< the semaphore that says that a slice is in the scratchpad

 private:
  void write(Stage stage, Operand number, Handshake handshake, Steps& steps);
  [[nodiscard]] Operand address(Operand number) const;
  void tell_leader(Operand wait, int64_t signal, Steps& steps) const;
  void tell_all(int64_t wait, int64_t take, Operand signal, Steps& steps) const;

  Core& core_;
  const tile::Multicast& multicast_;
  Slots slots_;
  int64_t first_core_;
  int64_t last_core_;
  // Semaphores. Only the leader's first and last are used.
  int64_t reported_;
  int64_t released_;
  int64_t confirmed_;
};

}  // namespace tilery::compiler
