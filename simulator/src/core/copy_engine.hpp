#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "check/rules.hpp"
#include "core/copy_mover.hpp"
#include "core/copy_pipeline.hpp"
#include "core/engine.hpp"
#include "shortcuts/copy_times.hpp"

namespace tilery::simulator {

/// The load engine or the store engine. It cuts a tile into pieces, each a part of a row with at
/// most one request. A transposed plane is cut into bands of rows, and each band into strips; any
/// other plane is one strip.
class CopyEngine final : public Engine {
 public:
  CopyEngine(CoreParts& core, arch::Engine::Code which);

  /// Does what `advance` does, sooner, if no semaphore has been raised since that was last called.
  /// True if no instruction started or finished.
  bool stream(Cycle now);

 private:
  /// What a store's slot holds.
  struct Write {
    int64_t begin = 0;
    int64_t end = 0;
    Cycle leaves = 0;
    arch::CoreSet receivers{};  ///< if it is to other cores
    bool ends_instruction = false;
  };
  /// A rectangle in one plane of the tile.
  struct Strip {
    struct Range {
      int64_t first = 0;
      int64_t last = 0;  ///< one past
      [[nodiscard]] bool holds(int64_t at) const { return at >= first && at < last; }
      [[nodiscard]] int64_t size() const { return last - first; }
    };

    int64_t rows = 0;
    int64_t columns = 0;
    Range inside_rows;  ///< counted from its corner; the rest is fill
  };
  /// What is left to cut of a row of a strip, in bytes: fill, then data, then fill.
  struct Row {
    int64_t before = 0;
    int64_t data = 0;
    int64_t after = 0;
    int64_t address = 0;
  };
  struct Piece {
    int64_t address;
    int64_t bytes;  ///< that are requested
    int64_t words;
  };

  void start(const Task& task, Cycle now) override;
  void work(Cycle now) override;
  template <bool IsStore>
  void cut_pieces(Cycle now);
  void catch_up(Cycle now) override;
  /// Books the writes that leave by `until`.
  void send_writes(Cycle now, Cycle until);
  void send(size_t slot);
  /// As `complete`, whose `finish` it may have to wait for too.
  void end_issue(Cycle next, Cycle finish);

  // In copy_replay.cpp.
  void begin_timing(Cycle now);
  /// Takes the place of booking requests while the steady state is replayed. False if it is not.
  bool replay(Cycle now);
  void count_booked();
  void count_replayed(int64_t bytes, Cycle now);

  void narrow_to_inside();
  [[nodiscard]] bool is_inside(int dimension) const;
  void begin_slab();
  int64_t next_index(int64_t position);
  void begin_plane();
  void begin_strip();
  void begin_row();
  /// False after the last row.
  bool next_row();
  bool next_strip();

  /// When a store's next piece can be cut, if its slot is free at `at`.
  [[nodiscard]] Cycle next_gather(Cycle at) const;
  /// `at`, or later if other engines then have the next piece's section. The piece is held back, in
  /// place of its words, since a load's meet instructions that have not started yet.
  Cycle await_section(Cycle at);
  [[nodiscard]] int64_t next_bytes() const;
  Piece cut();
  void load(Cycle at, const Piece& piece);
  void store(Cycle at, const Piece& piece);
  [[nodiscard]] size_t after(size_t slot) const { return slot + 1 == slot_count_ ? 0 : slot + 1; }
  /// `at`, or when the writes to the next piece's bytes have been answered. The current slot is
  /// free by `at`.
  [[nodiscard]] Cycle after_earlier_writes(Cycle at) const;
  void touch_global(const Footprint& footprint);
  void touch_peers();

  const bool is_store_;
  const int64_t request_size_;
  const int word_bits_;

  Route& route_;
  CopyPipeline pipeline_;
  const size_t slot_count_;
  std::vector<Cycle> free_;  ///< when each slot is. They are used in turn.
  std::vector<Write> writes_;
  size_t slot_ = 0;
  Cycle quantum_ = 0;  ///< one event cuts the pieces of this many cycles, each at its own time
  Cycle next_issue_ = 0;
  Cycle reopened_ = -kNever;  ///< when the latest wait for a section ended
  double word_cycles_ = 0;    ///< that the next piece's words take, if a section sets their pace
  double owed_cycles_ = 0;
  Cycle sent_ = 0;  ///< when the latest write could leave
  // Writes that have been gathered in their slots, and are yet to be booked.
  size_t unsent_ = 0;
  size_t first_unsent_ = 0;
  bool awaits_slot_ = false;  ///< whose write is one of them
  Cycle answered_ = 0;
  Cycle finish_ = 0;
  uint64_t draws_ = 0;

  arch::Copy op_;          ///< of a store, `size` is that of the part inside
  int64_t neighbour_ = 0;  ///< the chip that `op_.global` is on, as an instruction names it
  CopyShape shape_;
  BankConflicts::Sections sections_ = 0;
  std::array<int64_t, arch::kDims> first_{};
  std::array<int64_t, arch::kDims> last_{};
  bool moves_bytes_ = false;
  bool has_indices_ = false;  ///< rather than drawing them
  CopyMover mover_;
  int element_bits_ = 0;
  int grain_bits_ = 0;      ///< of the most bytes that move in a cycle
  int64_t piece_size_ = 0;  ///< pieces end at its multiples
  int64_t piece_gap_ = 0;   ///< from the end of one to the next in its row
  bool transposed_ = false;

  std::array<int64_t, arch::kDims> position_{};  ///< of the strip's corner
  Strip strip_;
  bool starts_strip_ = false;  ///< the next piece is the first of a store's transposed strip
  int64_t row_number_ = 0;     ///< within the strip
  Row inside_row_;             ///< the strip's first row that is inside
  Row row_;
  bool plane_inside_ = false;
  // Of the first element that is inside.
  int64_t plane_global_ = 0;
  int64_t slab_global_ = 0;  ///< a slab is all that shares a position along dimension 4

  int64_t bytes_left_ = 0;  ///< of the tile, fill included, that are neither cut nor replayed
  std::unique_ptr<CopyTimes> times_;     ///< if the launch may replay
  SteadyState::Traffics traffics_{};     ///< of each byte
  int64_t bytes_uncounted_ = 0;          ///< `bytes_left_`, when the steady state was last told
  std::optional<CopyTimes::Pace> pace_;  ///< while this copy is replayed
  Cycle replayed_until_ = 0;
  Cycle replay_end_ = 0;
};

}  // namespace tilery::simulator
