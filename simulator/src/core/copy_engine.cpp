#include "core/copy_engine.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/peer_stores.hpp"
#include "core/split_mix.hpp"
#include "memory/interleave.hpp"
#include "memory/route.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::simulator {
namespace {

using arch::Counter;
using arch::kDims;

/// One event issues this many cycles of requests to shared SRAM.
constexpr Cycle kQuantum = 32;
/// The pipeline that the beats of a store with `add` pass through.
constexpr Cycle kAdderCycles = 3;
/// For so long after a wait, pieces are not cut ahead of their words: the section may soon be taken
/// again.
constexpr Cycle kWaryCycles = 256;

/// Whether each row has bytes of global memory that the next has too.
bool rows_overlap(const arch::Copy& op) { return std::abs(op.global_stride[1]) < op.size[0]; }

}  // namespace

CopyEngine::CopyEngine(CoreParts& core, arch::Engine::Code which)
    : Engine(core, which),
      is_store_(which == arch::Engine::store),
      request_size_(core.chip.network.request_size),
      word_bits_(log2_floor(std::min(core.chip.network.port_width, core.chip.scratchpad_width()))),
      route_(core.route),
      pipeline_(core.transfer_port, int64_t{1} << word_bits_),
      slot_count_(core.chip.core.requests_in_flight),
      free_(slot_count_),
      writes_(is_store_ ? slot_count_ : 0),
      draws_(static_cast<uint64_t>(core.number_on_chip() * arch::kEngines + which) << 48),
      mover_(core, is_store_) {
  if (core.steady.is_on()) times_ = std::make_unique<CopyTimes>(core.steady);
}

void CopyEngine::start(const Task& task, Cycle now) {
  op_ = std::get<arch::Copy>(task.op);
  // Only a plain store can leave the chip. For any other copy, the address is out of bounds.
  const bool may_leave = is_store_ && op_.indexed == 0 && op_.add == 0;
  const int64_t named = arch::chip_of(op_.global);
  neighbour_ = may_leave && core_.is_neighbour(named) ? named : 0;
  op_.global -= arch::chip_base(neighbour_);
  shape_ = locate(core_.chip, op_, is_store_);
  if (shape_.to_peers && neighbour_ != 0) {
    throw Fault{arch::FaultCode::global_bounds,
                shape_.global.begin() + arch::chip_base(neighbour_)};
  }
  check_rules(op_, shape_, is_store_, races_, core_.local_accesses);
  if (shape_.elements == 0) {
    busy_.cover(now, now + 1);
    return complete(now + 1, now + 1);
  }
  if (shape_.to_peers) {
    touch_peers();
  } else if (op_.indexed == 0) {
    touch_global(shape_.global);
  }
  if (is_store_ && shape_.last[0] == 0) {
    // With nothing to write it has no slot, so it waits to finish in its turn.
    send_writes(now, kNever);
    finish_ = std::max(now + 1, finish_) + 1;
    busy_.cover(now, finish_);
    return complete(finish_ - 1, finish_);
  }

  const Detail wanted = detail();
  has_indices_ = wanted == Detail::all || wanted == Detail::indices;
  const bool may_be_indices = op_.indexed == 0 && op_.type == arch::Type::int32;
  moves_bytes_ = wanted == Detail::all || (has_indices_ && may_be_indices);
  if (moves_bytes_) mover_.start(op_, shape_, core_.place_of(neighbour_), now);
  element_bits_ = log2_floor(arch::element_bytes(op_.type));
  sections_ = core_.banks.sections_of(shape_.local);
  first_ = shape_.first;
  last_ = shape_.last;
  if (is_store_) narrow_to_inside();
  core_.counters[Counter::scratchpad_bytes] += shape_.elements << element_bits_;

  arch::CopyMode mode = arch::copy_mode(op_);
  // Strips would change the order in which overlapping rows are written.
  if (mode == arch::CopyMode::transposed && is_store_ && rows_overlap(op_)) {
    mode = arch::CopyMode::elements;
  }
  transposed_ = mode == arch::CopyMode::transposed;
  grain_bits_ = mode == arch::CopyMode::elements ? element_bits_ : word_bits_;
  piece_size_ = op_.global_stride[0] == 1 ? request_size_ : int64_t{1} << element_bits_;
  piece_gap_ = (op_.global_stride[0] - 1) << element_bits_;
  quantum_ = kQuantum;
  next_issue_ = now + 1;
  pipeline_.begin_indices(now);
  position_ = {};
  bytes_left_ = shape_.elements << element_bits_;
  begin_slab();
  if (times_) begin_timing(now);
}

void CopyEngine::narrow_to_inside() {
  shape_.elements = 1;
  for (int d = 0; d < kDims; ++d) {
    op_.size[d] = last_[d] -= std::exchange(first_[d], 0);
    shape_.elements *= op_.size[d];
  }
}

void CopyEngine::touch_global(const Footprint& footprint) {
  constexpr int64_t kSearchCost = 5000;
  core_.pacer.spend(kSearchCost);
  races_.touch(core_.global_accesses[core_.place_of(neighbour_)], footprint, is_store_);
}

void CopyEngine::touch_peers() {
  const Footprint written = in_receiver(shape_);
  for_each_peer(arch::CoreSet::of(op_), core_.number_on_chip(),
                [&](int core) { races_.write_to_peer(core_.peer(core).local_accesses, written); });
}

inline bool CopyEngine::is_inside(int dimension) const {
  return position_[dimension] >= first_[dimension] && position_[dimension] < last_[dimension];
}

// Addresses count from the first element that is inside. That one is known to be in a memory, so
// the arithmetic cannot overflow.
void CopyEngine::begin_slab() {
  if (is_inside(4)) {
    int64_t index = shape_.first[4] + position_[4] - first_[4];
    if (op_.indexed != 0) {
      index = next_index(index);
      const Footprint selected = validate_index(core_.chip, op_, shape_, index);
      if (moves_bytes_) {
        touch_global(selected);
        mover_.select(index, selected);
      }
    }
    __int128_t offset = __int128_t{index} * op_.global_stride[4];
    for (int d = 0; d < kDims - 1; ++d) {
      offset += __int128_t{shape_.first[d]} * op_.global_stride[d];
    }
    slab_global_ =
        op_.global + (static_cast<int64_t>(offset) << element_bits_) + arch::chip_base(neighbour_);

    // A DRAM bank serves requests as they are booked, and their order decides which rows it opens.
    if (slab_global_ < arch::kSharedSramBase) quantum_ = 1;
  }
  begin_plane();
}

int64_t CopyEngine::next_index(int64_t position) {
  next_issue_ = pipeline_.next_index(next_issue_);
  core_.counters[Counter::scratchpad_bytes] += sizeof(int32_t);
  // Every copy takes its turn at the sequence, so that which are drawn changes no draw.
  const uint64_t draw = draws_++;
  if (has_indices_) return mover_.read_index(op_.indices + 4 * position);
  ++core_.counters[Counter::drawn_indices];
  return static_cast<int64_t>(split_mix(0, draw) >> 32) * op_.index_limit >> 32;
}

void CopyEngine::begin_plane() {
  plane_inside_ = true;
  for (int d = 2; d < kDims; ++d) plane_inside_ = plane_inside_ && is_inside(d);
  if (plane_inside_) {
    plane_global_ = slab_global_;
    for (int d = 2; d < kDims - 1; ++d) {
      plane_global_ += (position_[d] - first_[d]) * op_.global_stride[d] << element_bits_;
    }
  }
  position_[0] = position_[1] = 0;
  begin_strip();
}

inline void CopyEngine::begin_row() {
  if (strip_.inside_rows.holds(row_number_)) {
    const int64_t offset = (row_number_ - strip_.inside_rows.first) * op_.global_stride[1];
    row_ = {inside_row_.before, inside_row_.data, inside_row_.after,
            inside_row_.address + (offset << element_bits_)};
  } else {
    row_ = {.after = strip_.columns << element_bits_};
  }
}

void CopyEngine::begin_strip() {
  const int64_t column = position_[0];
  const int64_t row = position_[1];
  strip_.columns = op_.size[0] - column;
  strip_.rows = op_.size[1] - row;
  if (transposed_) {
    const int64_t word = int64_t{1} << word_bits_;
    strip_.columns = std::min(strip_.columns, std::max(request_size_, word) >> element_bits_);
    strip_.rows = std::min(strip_.rows, word >> element_bits_);
  }
  const auto inside = [&](int d, int64_t size) {
    return Strip::Range{std::clamp<int64_t>(first_[d] - position_[d], 0, size),
                        std::clamp<int64_t>(last_[d] - position_[d], 0, size)};
  };
  const Strip::Range columns = inside(0, strip_.columns);
  strip_.inside_rows =
      plane_inside_ && columns.size() > 0 ? inside(1, strip_.rows) : Strip::Range{};
  if (strip_.inside_rows.size() > 0) {
    const int64_t offset = (column + columns.first - first_[0]) * op_.global_stride[0] +
                           (row + strip_.inside_rows.first - first_[1]) * op_.global_stride[1];
    inside_row_ = {columns.first << element_bits_, columns.size() << element_bits_,
                   (strip_.columns - columns.last) << element_bits_,
                   plane_global_ + (offset << element_bits_)};
  }
  starts_strip_ = transposed_ && is_store_;
  row_number_ = 0;
  begin_row();
}

inline bool CopyEngine::next_row() {
  if (++row_number_ == strip_.rows) return next_strip();
  begin_row();
  return true;
}

bool CopyEngine::next_strip() {
  if (transposed_ && is_store_) {
    pipeline_.free_half();
  } else if (transposed_) {
    pipeline_.write_strip(strip_.columns);
    finish_ = pipeline_.turned();
  }
  position_[0] += strip_.columns;
  if (position_[0] == op_.size[0]) {
    position_[0] = 0;
    position_[1] += strip_.rows;
  }
  if (position_[1] < op_.size[1]) {
    begin_strip();
    return true;
  }
  for (int d = 2; d < kDims; ++d) {
    if (++position_[d] < op_.size[d]) {
      d == kDims - 1 ? begin_slab() : begin_plane();
      return true;
    }
    position_[d] = 0;
  }
  return false;
}

inline int64_t CopyEngine::next_bytes() const {
  return std::min(piece_size_ - (row_.address & (piece_size_ - 1)), row_.data);
}

// Fill goes with the request beside it. A word ends where the global address, carried on through
// the fill, is a multiple of its width.
[[gnu::always_inline]] inline CopyEngine::Piece CopyEngine::cut() {
  const int64_t address = row_.address;
  const int64_t bytes = next_bytes();
  const int64_t before = std::exchange(row_.before, 0);
  row_.data -= bytes;
  row_.address += bytes + piece_gap_;
  const int64_t span = before + bytes + (row_.data == 0 ? row_.after : 0);
  bytes_left_ -= span;
  const int64_t mask = (int64_t{1} << grain_bits_) - 1;
  return {address, bytes, (((address - before) & mask) + span + mask) >> grain_bits_};
}

[[gnu::always_inline]] inline void CopyEngine::load(Cycle at, const Piece& piece) {
  const Cycle ready = piece.bytes > 0 ? route_.read(at, piece.address, piece.bytes) : at + 1;
  free_[slot_] = pipeline_.drain(ready, piece.words, transposed_);
  finish_ = std::max(finish_, pipeline_.moved());
}

// An add reads memory while its terms are gathered. Writes leave, and are answered, in order.
[[gnu::always_inline]] inline void CopyEngine::store(Cycle at, const Piece& piece) {
  if (std::exchange(starts_strip_, false)) pipeline_.read_strip(at, strip_.columns);
  pipeline_.gather(at, piece.words, transposed_);
  Cycle ready = pipeline_.moved() + 2;  // through a register and the slot
  if (op_.add != 0) {
    ready = std::max(ready, route_.read(at, piece.address, piece.bytes) + 1) + kAdderCycles;
  }
  sent_ = std::max(sent_, ready);
  free_[slot_] = kNever;
  writes_[slot_] = {piece.address, piece.address + piece.bytes, sent_, arch::CoreSet::of(op_)};

  // Booked now, a write to DRAM would pass the reads that reach its bank first.
  if (quantum_ > 1 && unsent_ == 0) return send(slot_);
  if (unsent_++ > 0) return;
  first_unsent_ = slot_;
  behind_ = sent_;
}

void CopyEngine::send(size_t slot) {
  const Write& write = writes_[slot];
  const int64_t bytes = write.end - write.begin;
  const Cycle back = (write.begin & arch::kPeerScratchpadBase) != 0
                         ? write_to_peers(core_, write.leaves, write.receivers, write.begin, bytes)
                         : route_.write(write.leaves, write.begin, bytes);
  free_[slot] = answered_ = std::max(answered_ + 1, back);
  finish_ = answered_ + 1;
}

inline void CopyEngine::send_writes(Cycle now, Cycle until) {
  while (unsent_ > 0 && behind_ <= until) {
    send(first_unsent_);
    if (writes_[first_unsent_].ends_instruction) {
      settle(finish_);
      if (times_) times_->finish(finish_);
    }
    first_unsent_ = after(first_unsent_);
    behind_ = --unsent_ == 0 ? kNever : writes_[first_unsent_].leaves;
  }
  busy_.cover(now, finish_);
}

void CopyEngine::catch_up(Cycle now) {
  send_writes(now, now);
  if (std::exchange(awaits_slot_, false)) continue_at(now);
}

inline Cycle CopyEngine::next_gather(Cycle at) const {
  if (starts_strip_) at = std::max(at, pipeline_.half_free());
  if (neighbour_ != 0) [[unlikely]] {
    at = std::max(at, core_.links.accepts_at(core_.place_of(), neighbour_));
  }
  return op_.add != 0 ? after_earlier_writes(at) : at;
}

Cycle CopyEngine::after_earlier_writes(Cycle at) const {
  const int64_t end = row_.address + next_bytes();
  for (size_t i = slot_;;) {
    i = (i == 0 ? slot_count_ : i) - 1;
    const Write& earlier = writes_[i];
    if (free_[i] <= at) return at;
    if (earlier.begin < end && row_.address < earlier.end) return free_[i];
  }
}

Cycle CopyEngine::await_section(Cycle at) {
  std::array<int64_t, kDims> position = position_;
  position[0] += std::min(strip_.columns - (row_.data >> element_bits_), strip_.columns - 1);
  position[1] += row_number_;
  int64_t address = shape_.local.begin();
  for (int d = 0; d < kDims; ++d) address += position[d] * op_.local_stride[d] << element_bits_;

  const auto [begin, share] = core_.banks.opening(is_store_, address, at);
  if (begin > at) next_issue_ = reopened_ = begin;
  core_.counters[Counter::bank_stall] += begin - at;
  word_cycles_ = share < 1 || begin < reopened_ + kWaryCycles ? 1 / share : 0;
  return begin;
}

template <bool IsStore>
inline void CopyEngine::cut_pieces(Cycle now) {
  for (;;) {
    Cycle at = std::max(next_issue_, free_[slot_]);
    if (IsStore) at = next_gather(at);
    const bool may_wait = (sections_ & core_.banks.in_use(IsStore)) != 0;
    if (may_wait && at < now + quantum_) [[unlikely]] {
      at = await_section(at);
    }
    if (at >= now + quantum_) {
      awaits_slot_ = at == kNever;
      busy_.cover(now, std::max({awaits_slot_ ? now : at, finish_, sent_}));
      return continue_at(at);
    }
    const Piece piece = cut();
    IsStore ? store(at, piece) : load(at, piece);
    next_issue_ = at + 1;
    if (may_wait && word_cycles_ > 0) [[unlikely]] {
      owed_cycles_ += static_cast<double>(piece.words) * word_cycles_;
      const auto cycles = static_cast<Cycle>(owed_cycles_);
      owed_cycles_ -= static_cast<double>(cycles);
      next_issue_ = at + cycles;
      core_.counters[Counter::bank_stall] += cycles - piece.words;
    }
    const size_t used = std::exchange(slot_, after(slot_));
    // After a replay, the tile's first bytes stand for its last.
    if ((row_.data == 0 && !next_row()) || bytes_left_ <= 0) {
      if (IsStore) writes_[used].ends_instruction = true;
      busy_.cover(now, std::max(finish_, sent_));
      mover_.finish();
      return end_issue(next_issue_ - 1, unsent_ == 0 ? finish_ : kNever);
    }
  }
}

void CopyEngine::end_issue(Cycle next, Cycle finish) {
  complete(next, finish);
  if (!times_) return;
  count_booked();
  times_->issue(next);
  if (finish != kNever) times_->finish(finish);
}

void CopyEngine::work(Cycle now) {
  if ((pace_ || core_.steady.is_replaying()) && replay(now)) return;
  mover_.keep_up(now);
  is_store_ ? cut_pieces<true>(now) : cut_pieces<false>(now);
}

bool CopyEngine::stream(Cycle now) {
  if (now < steady_until()) {
    if (behind_ <= now) catch_up(now);
    if (work_due() <= now) work(now);
    due_ = std::min({work_due(), behind_, steady_until()});
    if (now < due_ && due_ != kNever) return true;
  }
  advance(now);
  return false;
}

}  // namespace tilery::simulator
