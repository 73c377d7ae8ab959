#include "core/copy_engine.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "check/accesses.hpp"
#include "memory/interleave.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::simulator {
namespace {

using arch::Counter;
using arch::kDims;

/// One event issues this many cycles of requests to shared SRAM.
constexpr Cycle kQuantum = 32;

/// The `n`th number of the SplitMix64 sequence.
uint64_t random_bits(uint64_t n) {
  uint64_t bits = (n + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Whether each row has bytes of global memory that the next has too.
bool rows_overlap(const arch::Copy& op) { return std::abs(op.global_stride[1]) < op.size[0]; }

}  // namespace

CopyEngine::CopyEngine(CoreParts& core, arch::Engine::Code which)
    : Engine(core, which),
      is_store_(which == arch::Engine::store),
      moves_bytes_(!core.options.timing_only),
      request_size_(core.chip.network.request_size),
      word_bits_(log2_floor(std::min(core.chip.network.port_width, core.chip.scratchpad_width()))),
      pipeline_(core.transfer_port, int64_t{1} << word_bits_),
      slots_(core.chip.core.requests_in_flight),
      draws_(static_cast<uint64_t>(core.number * arch::kEngines + which) << 48) {}

void CopyEngine::start(const Task& task, Cycle now) {
  op_ = std::get<arch::Copy>(task.op);
  shape_ = validate(core_.chip, op_, is_store_);
  if (shape_.elements == 0) {
    busy_.cover(now, now + 1);
    return complete(now + 1, now + 1);
  }
  touch_local(races_, core_.local_accesses, shape_, is_store_);
  if (op_.indexed == 0) touch_global(shape_.global);
  if (is_store_ && shape_.last[0] == 0) {
    // With nothing to write it has no slot, so it waits to finish in its turn.
    send_writes(now, kNever);
    finish_ = std::max(now + 1, finish_) + 1;
    busy_.cover(now, finish_);
    return complete(finish_ - 1, finish_);
  }

  element_bits_ = log2_floor(arch::element_bytes(op_.type));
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
  by_element_ = op_.global_stride[0] != 1;
  quantum_ = kQuantum;
  next_issue_ = now + 1;
  pipeline_.begin_indices(now);
  position_ = {};
  if (moves_bytes_) tile_.begin(core_.local.scratchpad, op_, is_store_, transposed_);
  begin_slab();
}

void CopyEngine::narrow_to_inside() {
  op_.indices += 4 * first_[4];
  shape_.elements = 1;
  for (int d = 0; d < kDims; ++d) {
    op_.local += first_[d] * op_.local_stride[d] << element_bits_;
    op_.size[d] = last_[d] -= std::exchange(first_[d], 0);
    shape_.elements *= op_.size[d];
  }
}

void CopyEngine::touch_global(const Footprint& footprint) {
  constexpr int64_t kSearchCost = 5000;
  core_.pacer.spend(kSearchCost);
  if (is_store_) {
    races_.write(core_.global_accesses, footprint);
  } else {
    races_.read(core_.global_accesses, footprint);
  }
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
      index = next_index();
      const Footprint selected = validate_index(core_.chip, op_, shape_, index);
      if (moves_bytes_) touch_global(selected);
    }
    __int128_t offset = __int128_t{index} * op_.global_stride[4];
    for (int d = 0; d < kDims - 1; ++d) {
      offset += __int128_t{shape_.first[d]} * op_.global_stride[d];
    }
    slab_global_ = op_.global + (static_cast<int64_t>(offset) << element_bits_);

    // A DRAM bank serves requests as they are booked, and their order decides which rows it opens.
    if (slab_global_ < arch::kSharedSramBase) quantum_ = 1;
  }
  begin_plane();
}

int64_t CopyEngine::next_index() {
  int32_t index = 0;
  next_issue_ = pipeline_.next_index(next_issue_);
  core_.counters[Counter::scratchpad_bytes] += sizeof index;
  if (moves_bytes_) {
    std::memcpy(&index, core_.local.at(op_.indices + 4 * position_[4]), sizeof index);
    return index;
  }
  ++core_.counters[Counter::drawn_indices];
  return static_cast<int64_t>(random_bits(draws_++) >> 32) * op_.index_limit >> 32;
}

void CopyEngine::begin_plane() {
  plane_inside_ = true;
  plane_local_ = op_.local;
  for (int d = 2; d < kDims; ++d) {
    plane_inside_ = plane_inside_ && is_inside(d);
    plane_local_ += position_[d] * op_.local_stride[d] << element_bits_;
  }
  if (plane_inside_) {
    plane_global_ = slab_global_;
    for (int d = 2; d < kDims - 1; ++d) {
      plane_global_ += (position_[d] - first_[d]) * op_.global_stride[d] << element_bits_;
    }
  }
  band_begin_ = strip_begin_ = 0;
  begin_strip();
}

inline void CopyEngine::begin_strip() {
  strip_end_ = op_.size[0];
  band_end_ = op_.size[1];
  row_local_ = plane_local_;
  if (transposed_) {
    const int64_t word = int64_t{1} << word_bits_;
    const int64_t strip = std::max(request_size_, word);
    strip_end_ = std::min(strip_end_, strip_begin_ + (strip >> element_bits_));
    band_end_ = std::min(band_end_, band_begin_ + (word >> element_bits_));
    row_local_ += (strip_begin_ * op_.local_stride[0] + band_begin_) << element_bits_;
    if (moves_bytes_) {
      tile_.begin_strip(row_local_, band_end_ - band_begin_, strip_end_ - strip_begin_);
    }
  }
  data_end_ = std::min(strip_end_, last_[0]);
  if (data_end_ <= std::max(strip_begin_, first_[0])) data_end_ = 0;
  position_[1] = band_begin_;
  begin_row();
}

inline void CopyEngine::begin_row() {
  row_inside_ = plane_inside_ && data_end_ > 0 && is_inside(1);
  position_[0] = strip_begin_;
  if (row_inside_) {
    row_global_ =
        plane_global_ + ((position_[1] - first_[1]) * op_.global_stride[1] << element_bits_);
  }
  if (moves_bytes_) tile_.begin_row(row_local_, position_[1] - band_begin_, strip_begin_);
}

inline bool CopyEngine::next_row() {
  if (++position_[1] == band_end_) return next_strip();
  row_local_ += op_.local_stride[1] << element_bits_;
  begin_row();
  return true;
}

bool CopyEngine::next_strip() {
  if (transposed_) {
    if (is_store_) {
      pipeline_.free_half();
    } else {
      if (moves_bytes_) tile_.write_strip();
      pipeline_.write_strip(strip_end_ - strip_begin_);
      finish_ = pipeline_.turned();
    }
    strip_begin_ = strip_end_ < op_.size[0] ? strip_end_ : 0;
    if (strip_begin_ == 0) band_begin_ = band_end_;
    if (band_begin_ < op_.size[1]) {
      begin_strip();
      return true;
    }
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

// Fill goes with the request beside it. A word ends where the global address, carried on through
// the fill, is a multiple of its width.
inline CopyEngine::Piece CopyEngine::cut() const {
  const int64_t column = position_[0];
  Piece piece{.first = column, .end = strip_end_};
  if (row_inside_) {
    piece.first = std::max(column, first_[0]);
    piece.address =
        row_global_ + ((piece.first - first_[0]) * op_.global_stride[0] << element_bits_);
    const int64_t room = (request_size_ - (piece.address & (request_size_ - 1))) >> element_bits_;
    piece.count = by_element_ ? 1 : std::min(room, data_end_ - piece.first);
    if (piece.first + piece.count < data_end_) piece.end = piece.first + piece.count;
  }
  const int64_t mask = (int64_t{1} << grain_bits_) - 1;
  const int64_t offset = (piece.address - ((piece.first - column) << element_bits_)) & mask;
  piece.words = (offset + ((piece.end - column) << element_bits_) + mask) >> grain_bits_;
  return piece;
}

inline void CopyEngine::load(Cycle at, const Piece& piece) {
  const int64_t bytes = piece.count << element_bits_;
  Cycle ready = at + 1;
  if (!moves_bytes_) {
    if (bytes > 0) ready = core_.global.read(at, piece.address, nullptr, bytes);
  } else {
    if (piece.first > position_[0]) tile_.fill(position_[0], piece.first - position_[0]);
    if (bytes > 0) {
      ready = core_.global.read(at, piece.address, tile_.target(piece.first, piece.count), bytes);
      tile_.loaded(piece.first, piece.count);
    }
    const int64_t rest = piece.first + piece.count;
    if (rest < piece.end) tile_.fill(rest, piece.end - rest);
  }
  slots_[slot_].free = pipeline_.drain(ready, piece.words, transposed_);
  finish_ = std::max(finish_, pipeline_.moved());
  next_issue_ = at + 1;
}

inline bool CopyEngine::starts_strip() const {
  return transposed_ && position_[1] == band_begin_ && position_[0] == strip_begin_;
}

// An add reads memory while its terms are gathered. Writes leave, and are answered, in order.
inline void CopyEngine::store(Cycle at, const Piece& piece) {
  const int64_t bytes = piece.count << element_bits_;
  if (starts_strip()) pipeline_.read_strip(at, strip_end_ - strip_begin_);
  pipeline_.gather(at, piece.words, transposed_);

  std::byte* data = moves_bytes_ ? tile_.source(piece.first, piece.count) : nullptr;
  sent_ = std::max(sent_, pipeline_.moved() + 1);
  if (op_.add != 0) {
    sums_.resize(request_size_);
    const std::byte* const terms = std::exchange(data, moves_bytes_ ? sums_.data() : nullptr);
    sent_ = std::max(sent_, core_.global.read(at, piece.address, data, bytes) + 1);
    if (moves_bytes_) add_elements(op_.type, data, terms, piece.count);
  }
  if (moves_bytes_) core_.global.poke(piece.address, data, bytes);
  slots_[slot_] = {kNever, piece.address, piece.address + bytes};
  next_issue_ = at + 1;

  // Booked now, a write to DRAM would pass the reads that reach its bank first.
  if (quantum_ > 1 && writes_.empty()) return send(sent_, slots_[slot_]);
  writes_.push_back({sent_, slot_});
  behind_ = writes_.front().leaves;
}

inline void CopyEngine::send(Cycle at, Slot& slot) {
  const Cycle back = core_.global.write(at, slot.begin, nullptr, slot.end - slot.begin);
  slot.free = answered_ = std::max(answered_ + 1, back);
  finish_ = answered_ + 1;
}

void CopyEngine::send_writes(Cycle now, Cycle until) {
  for (; !writes_.empty() && writes_.front().leaves <= until; writes_.pop_front()) {
    send(writes_.front().leaves, slots_[writes_.front().slot]);
    if (writes_.front().ends_instruction) settle(finish_);
  }
  busy_.cover(now, finish_);
  behind_ = writes_.empty() ? kNever : writes_.front().leaves;
}

void CopyEngine::catch_up(Cycle now) {
  send_writes(now, now);
  if (std::exchange(awaits_slot_, false)) continue_at(now);
}

inline Cycle CopyEngine::next_cut() const {
  Cycle at = std::max(next_issue_, slots_[slot_].free);
  if (!is_store_) return at;
  if (starts_strip()) at = std::max(at, pipeline_.half_free());
  return op_.add != 0 ? after_writes_to(cut(), at) : at;
}

Cycle CopyEngine::after_writes_to(const Piece& piece, Cycle at) const {
  const int64_t end = piece.address + (piece.count << element_bits_);
  for (size_t i = slot_;;) {
    i = (i == 0 ? slots_.size() : i) - 1;
    const Slot& earlier = slots_[i];
    if (earlier.free <= at) return at;
    if (earlier.begin < end && piece.address < earlier.end) return earlier.free;
  }
}

void CopyEngine::work(Cycle now) {
  constexpr int64_t kCostPerWord = 10;
  int64_t words = 0;
  for (;;) {
    const Cycle at = next_cut();
    if (at >= now + quantum_) {
      awaits_slot_ = at == kNever;
      if (!awaits_slot_) busy_.cover(now, at);
      continue_at(at);
      break;
    }
    const Piece piece = cut();
    is_store_ ? store(at, piece) : load(at, piece);
    if (++slot_ == slots_.size()) slot_ = 0;
    words += piece.words;
    position_[0] = piece.end;
    if (piece.end == strip_end_ && !next_row()) {
      if (!writes_.empty()) writes_.back().ends_instruction = true;
      complete(next_issue_ - 1, writes_.empty() ? finish_ : kNever);
      break;
    }
  }
  busy_.cover(now, std::max(finish_, sent_));
  core_.pacer.spend(words * kCostPerWord);
}

}  // namespace tilery::simulator
