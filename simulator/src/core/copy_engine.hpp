#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <vector>

#include "check/validate.hpp"
#include "core/copy_pipeline.hpp"
#include "core/engine.hpp"
#include "core/local_tile.hpp"

namespace tilery::simulator {

/// The load engine or the store engine. It cuts a tile into pieces, each a part of a row with at
/// most one request. A transposed plane is cut into bands of rows, and each band into strips; any
/// other plane is one strip.
class CopyEngine final : public Engine {
 public:
  CopyEngine(CoreParts& core, arch::Engine::Code which);

 private:
  struct Slot {
    Cycle free = 0;
    int64_t begin = 0;  ///< the bytes that a store writes
    int64_t end = 0;
  };
  /// The columns from the current one up to `end`, of which `count` from `first` on are requested.
  struct Piece {
    int64_t first;
    int64_t count;
    int64_t end;
    int64_t address;
    int64_t words;
  };

  /// A write that has been gathered in its slot, and is yet to be booked.
  struct Write {
    Cycle leaves;
    size_t slot;
    bool ends_instruction = false;
  };

  void start(const Task& task, Cycle now) override;
  void work(Cycle now) override;
  void catch_up(Cycle now) override;
  /// Books the writes that leave by `until`.
  void send_writes(Cycle now, Cycle until);
  void send(Cycle at, Slot& slot);

  void narrow_to_inside();
  [[nodiscard]] bool is_inside(int dimension) const;
  void begin_slab();
  int64_t next_index();
  void begin_plane();
  void begin_strip();
  void begin_row();
  /// False after the last row.
  bool next_row();
  bool next_strip();

  [[nodiscard]] bool starts_strip() const;
  /// When the next piece can be cut.
  [[nodiscard]] Cycle next_cut() const;
  [[nodiscard]] Piece cut() const;
  void load(Cycle at, const Piece& piece);
  void store(Cycle at, const Piece& piece);
  /// `at`, or when the writes to its bytes have been answered. The current slot is free by `at`.
  [[nodiscard]] Cycle after_writes_to(const Piece& piece, Cycle at) const;
  void touch_global(const Footprint& footprint);

  const bool is_store_;
  const bool moves_bytes_;
  const int64_t request_size_;
  const int word_bits_;

  CopyPipeline pipeline_;
  std::vector<Slot> slots_;  ///< used in turn
  size_t slot_ = 0;
  Cycle quantum_ = 0;  ///< one event cuts the pieces of this many cycles, each at its own time
  Cycle next_issue_ = 0;
  Cycle sent_ = 0;  ///< when the latest write could leave
  std::deque<Write> writes_;
  bool awaits_slot_ = false;  ///< whose write is among `writes_`
  Cycle answered_ = 0;
  Cycle finish_ = 0;
  std::vector<std::byte> sums_;
  uint64_t draws_ = 0;

  arch::Copy op_;  ///< of a store, `local`, `size` and `indices` are those of the part inside
  CopyShape shape_;
  std::array<int64_t, arch::kDims> first_{};
  std::array<int64_t, arch::kDims> last_{};
  LocalTile tile_;
  int element_bits_ = 0;
  int grain_bits_ = 0;  ///< of the most bytes that move in a cycle
  bool by_element_ = false;
  bool transposed_ = false;

  std::array<int64_t, arch::kDims> position_{};
  int64_t band_begin_ = 0;
  int64_t band_end_ = 0;
  int64_t strip_begin_ = 0;
  int64_t strip_end_ = 0;
  int64_t data_end_ = 0;  ///< one past the strip's last column that is inside
  bool plane_inside_ = false;
  bool row_inside_ = false;
  int64_t row_local_ = 0;
  int64_t plane_local_ = 0;
  // Of the first element that is inside.
  int64_t row_global_ = 0;
  int64_t plane_global_ = 0;
  int64_t slab_global_ = 0;  ///< a slab is all that shares a position along dimension 4
};

}  // namespace tilery::simulator
