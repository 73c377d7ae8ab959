#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernel/calendar.hpp"
#include "kernel/cycle.hpp"

namespace tilery::simulator {

/// When a copy engine's words pass between its slots and the scratchpad. They move in order, one a
/// cycle: through the transfer port, or to and from a transposer that holds two strips and meets
/// the port a column at a time. Every end is one past the last cycle.
class CopyPipeline {
 public:
  CopyPipeline(Resource& port, int64_t word_bytes)
      : port_(port), indices_per_word_(word_bytes / 4) {}

  /// When the latest piece's words had all moved.
  [[nodiscard]] Cycle moved() const { return moved_; }
  /// When the latest strip's columns had.
  [[nodiscard]] Cycle turned() const { return turned_; }
  /// When the transposer can take the next strip.
  [[nodiscard]] Cycle half_free() const { return half_free_[0]; }

  /// Moves a load's piece, whose first word can be read from its slot at `ready`, and returns when
  /// the slot is free. A word is read a cycle before it is written, and waits in a register.
  [[gnu::always_inline]] Cycle drain(Cycle ready, int64_t words, bool transposed) {
    const Cycle first = std::max(ready + 1, moved_);
    moved_ = transposed ? std::max(first, half_free()) + words
                        : port_.use(std::max(first, turned_), words);
    return words == 1 ? first : moved_ - 1;
  }
  /// Follows the last piece of a load's strip. Columns are read a cycle early too.
  void write_strip(int64_t columns) {
    turned_ = port_.use(std::max(moved_ + 1, turned_), columns);
    half_free_ = {half_free_[1], turned_ - 1};
  }

  /// Comes before the first piece of a store's strip, which is cut at `at`.
  void read_strip(Cycle at, int64_t columns) {
    turned_ = port_.use(std::max(at + 1, turned_), columns);
  }
  /// Moves a store's piece, which is cut at `at`. A column is registered before the transposer.
  [[gnu::always_inline]] void gather(Cycle at, int64_t words, bool transposed) {
    const Cycle first = std::max(at + 1, moved_);
    moved_ = transposed ? std::max(first, turned_ + 1) + words : port_.use(first, words);
  }
  /// Follows the last piece of a store's strip.
  void free_half() { half_free_ = {half_free_[1], moved_}; }

  void begin_indices(Cycle start) {
    indices_held_ = 0;
    multiplied_ = start + 1;
    wanted_ = {};
  }
  /// When the next index's slab can begin, if nothing else keeps it past `wanted`. A word of
  /// indices is read as the last of the word before is multiplied, and takes two cycles to follow
  /// it. Four indices can be on their way, each until its slab's last row is two cycles from
  /// leaving.
  Cycle next_index(Cycle wanted) {
    if (indices_held_ == 0) {
      port_.preempt(multiplied_++);
      indices_held_ = indices_per_word_;
    }
    --indices_held_;
    multiplied_ = std::max(multiplied_ + 1, wanted_[0] - 2);
    wanted_ = {wanted_[1], wanted_[2], wanted};
    // It is added and checked, its row is made and cut, and the piece leaves.
    return std::max(multiplied_ + 5, wanted);
  }

 private:
  Resource& port_;
  Cycle moved_ = 0;
  Cycle turned_ = 0;
  std::array<Cycle, 2> half_free_{};

  const int64_t indices_per_word_;
  int64_t indices_held_ = 0;
  Cycle multiplied_ = 0;
  std::array<Cycle, 3> wanted_{};  ///< of the last three indices
};

}  // namespace tilery::simulator
