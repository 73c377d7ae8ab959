#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <vector>

#include "check/validate.hpp"
#include "core/engine.hpp"
#include "core/local_tile.hpp"

namespace tilery::simulator {

/// The load engine or the store engine. It walks a tile row by row and cuts each row into requests.
class CopyEngine final : public Engine {
 public:
  /// One event issues the requests of this many cycles, each stamped with its own cycle.
  static constexpr Cycle kQuantum = 128;

  CopyEngine(CoreParts& core, arch::Engine::Code which);

 private:
  struct AddInFlight {
    int64_t begin;
    int64_t end;
    Cycle done;
  };

  void start(const Task& task, Cycle now) override;
  void work(Cycle now) override;

  void begin_slab();
  void begin_plane();
  int64_t next_index();
  void begin_row();
  /// False after the last row.
  bool next_row();

  void skip_row(Cycle at);
  void issue(Cycle at);
  Cycle load(Cycle at, int64_t address, int64_t count, int64_t port_cycles);
  Cycle store(Cycle at, int64_t address, int64_t count, int64_t port_cycles);
  Cycle add(Cycle at, int64_t address, std::byte* data, int64_t count);
  int64_t port_cycles_through(int64_t column);
  Cycle use_port(Cycle at, int64_t cycles);
  void touch_global(const Footprint& footprint);

  const bool is_store_;
  const bool moves_bytes_;
  const int64_t request_size_;

  std::vector<Cycle> in_flight_;  ///< when each of the latest requests is over; slots free in order
  size_t slot_ = 0;
  Cycle next_issue_ = 0;
  Cycle finish_ = 0;
  std::deque<AddInFlight> adds_;
  std::vector<std::byte> sums_;
  uint64_t draws_ = 0;

  arch::Copy op_;
  CopyShape shape_;
  LocalTile tile_;
  int element_bits_ = 0;
  bool by_element_ = false;

  // The transfer port's cycles are charged in step with the elements passed.
  double port_cycles_per_element_ = 0;
  int64_t port_cycles_charged_ = 0;
  int64_t elements_before_row_ = 0;

  std::array<int64_t, arch::kDims> position_{};
  bool plane_inside_ = false;
  bool row_inside_ = false;
  int64_t row_global_ = 0;  ///< of the row's first element that is inside
  int64_t row_local_ = 0;
  int64_t plane_global_ = 0;
  int64_t slab_global_ = 0;  ///< a slab is all that shares a position along dimension 4
};

}  // namespace tilery::simulator
