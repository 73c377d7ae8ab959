#include "core/copy_engine.hpp"

#include <algorithm>
#include <cstring>

#include "memory/interleave.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::simulator {
namespace {

using arch::Counter;
using arch::kDims;

/// The `n`th number of the SplitMix64 sequence.
uint64_t random_bits(uint64_t n) {
  uint64_t bits = (n + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

bool is_inside(const CopyShape& shape, int dimension, int64_t position) {
  return position >= shape.first[dimension] && position < shape.last[dimension];
}

}  // namespace

CopyEngine::CopyEngine(CoreParts& core, arch::Engine::Code which)
    : Engine(core, which),
      is_store_(which == arch::Engine::store),
      moves_bytes_(!core.options.timing_only),
      request_size_(core.chip.network.request_size),
      in_flight_(core.chip.core.requests_in_flight),
      draws_(static_cast<uint64_t>(core.number * arch::kEngines + which) << 48) {}

void CopyEngine::start(const Task& task, Cycle now) {
  op_ = std::get<arch::Copy>(task.op);
  shape_ = validate(core_.chip, op_, is_store_);
  if (shape_.elements == 0) {
    busy_.cover(now, now + 1);
    return complete(now + 1, now + 1);
  }
  races_.read(core_.local_accesses, shape_.indices);
  if (is_store_) {
    races_.read(core_.local_accesses, shape_.local);
  } else {
    races_.write(core_.local_accesses, shape_.local);
  }
  if (op_.indexed == 0) touch_global(shape_.global);

  element_bits_ = log2_floor(arch::element_bytes(op_.type));
  by_element_ = op_.global_stride[0] != 1;
  core_.counters[Counter::scratchpad_bytes] += shape_.elements << element_bits_;
  port_cycles_per_element_ = static_cast<double>(arch::copy_port_cycles(core_.chip, op_)) /
                             static_cast<double>(shape_.elements);
  port_cycles_charged_ = elements_before_row_ = 0;
  next_issue_ = now;
  position_ = {};
  if (moves_bytes_) tile_.begin(core_.local.scratchpad, op_, shape_, is_store_);
  begin_plane();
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

// Addresses count from the first element that is inside. That one is known to be in a memory, so
// the arithmetic cannot overflow.
void CopyEngine::begin_plane() {
  plane_inside_ = true;
  row_local_ = op_.local;
  for (int d = 2; d < kDims; ++d) {
    plane_inside_ = plane_inside_ && is_inside(shape_, d, position_[d]);
    row_local_ += position_[d] * op_.local_stride[d] << element_bits_;
  }
  if (plane_inside_) {
    if (position_[2] == shape_.first[2] && position_[3] == shape_.first[3]) begin_slab();
    plane_global_ = slab_global_;
    for (int d = 2; d < kDims - 1; ++d) {
      plane_global_ += (position_[d] - shape_.first[d]) * op_.global_stride[d] << element_bits_;
    }
  }
  begin_row();
}

void CopyEngine::begin_slab() {
  int64_t index = position_[4];
  if (op_.indexed != 0) {
    index = next_index();
    const Footprint selected = validate_index(core_.chip, op_, shape_, index);
    if (moves_bytes_) touch_global(selected);
  }
  __int128_t offset = __int128_t{index} * op_.global_stride[4];
  for (int d = 0; d < kDims - 1; ++d) offset += __int128_t{shape_.first[d]} * op_.global_stride[d];
  slab_global_ = op_.global + (static_cast<int64_t>(offset) << element_bits_);
}

int64_t CopyEngine::next_index() {
  int32_t index = 0;
  core_.counters[Counter::scratchpad_bytes] += sizeof index;
  if (moves_bytes_) {
    std::memcpy(&index, core_.local.at(op_.indices + 4 * position_[4]), sizeof index);
    return index;
  }
  ++core_.counters[Counter::drawn_indices];
  return static_cast<int64_t>(random_bits(draws_++) >> 32) * op_.index_limit >> 32;
}

inline void CopyEngine::begin_row() {
  row_inside_ = plane_inside_ && is_inside(shape_, 1, position_[1]);
  position_[0] = shape_.first[0];
  if (row_inside_) {
    row_global_ =
        plane_global_ + ((position_[1] - shape_.first[1]) * op_.global_stride[1] << element_bits_);
  }
  if (moves_bytes_ && (row_inside_ || !is_store_)) tile_.begin_row(row_local_, position_[1]);
}

inline bool CopyEngine::next_row() {
  if (moves_bytes_) tile_.end_row(position_[1]);
  elements_before_row_ += op_.size[0];
  if (++position_[1] < op_.size[1]) {
    row_local_ += op_.local_stride[1] << element_bits_;
    begin_row();
    return true;
  }
  for (int d = 2; d < kDims; ++d) {
    position_[d - 1] = 0;
    if (++position_[d] < op_.size[d]) {
      begin_plane();
      return true;
    }
  }
  return false;
}

inline int64_t CopyEngine::port_cycles_through(int64_t column) {
  const auto elements = static_cast<double>(elements_before_row_ + column);
  const int64_t owed = whole(elements * port_cycles_per_element_) - port_cycles_charged_;
  port_cycles_charged_ += owed;
  return owed;
}

inline Cycle CopyEngine::use_port(Cycle at, int64_t cycles) {
  return cycles == 0 ? at : core_.transfer_port.use(at, cycles);
}

void CopyEngine::skip_row(Cycle at) {
  if (moves_bytes_ && !is_store_) tile_.fill(0, op_.size[0]);
  next_issue_ = std::max(at + 1, use_port(at, port_cycles_through(op_.size[0])));
  finish_ = std::max(finish_, next_issue_);
}

inline Cycle CopyEngine::load(Cycle at, int64_t address, int64_t count, int64_t port_cycles) {
  const int64_t bytes = count << element_bits_;
  if (!moves_bytes_) return use_port(core_.global.read(at, address, nullptr, bytes), port_cycles);

  const int64_t column = position_[0];
  if (column == shape_.first[0] && column > 0) tile_.fill(0, column);
  const Cycle back = core_.global.read(at, address, tile_.target(column, count), bytes);
  tile_.loaded(column, count);
  const int64_t end = column + count;
  if (end == shape_.last[0] && end < op_.size[0]) tile_.fill(end, op_.size[0] - end);
  return use_port(back, port_cycles);
}

inline Cycle CopyEngine::store(Cycle at, int64_t address, int64_t count, int64_t port_cycles) {
  std::byte* const data = moves_bytes_ ? tile_.source(position_[0], count) : nullptr;
  const Cycle leaves = use_port(at, port_cycles);
  if (op_.add != 0) return add(leaves, address, data, count);
  return core_.global.write(leaves, address, data, count << element_bits_);
}

// The engine reads, adds and writes back. The read waits for earlier adds to the same bytes.
Cycle CopyEngine::add(Cycle at, int64_t address, std::byte* data, int64_t count) {
  const int64_t bytes = count << element_bits_;
  if (adds_.size() == in_flight_.size()) adds_.pop_front();
  for (const AddInFlight& earlier : adds_) {
    if (earlier.begin < address + bytes && address < earlier.end) at = std::max(at, earlier.done);
  }
  sums_.resize(request_size_);
  std::byte* const sums = moves_bytes_ ? sums_.data() : nullptr;
  const Cycle back = core_.global.read(at, address, sums, bytes);
  if (moves_bytes_) add_elements(op_.type, sums, data, count);
  const Cycle done = core_.global.write(back + 1, address, sums, bytes);
  adds_.push_back({address, address + bytes, done});
  return done;
}

inline void CopyEngine::issue(Cycle at) {
  const int64_t column = position_[0];
  const int64_t address =
      row_global_ + ((column - shape_.first[0]) * op_.global_stride[0] << element_bits_);
  const int64_t room = (request_size_ - (address & (request_size_ - 1))) >> element_bits_;
  const int64_t count = by_element_ ? 1 : std::min(room, shape_.last[0] - column);
  const int64_t end = column + count;
  const int64_t port_cycles = port_cycles_through(end == shape_.last[0] ? op_.size[0] : end);

  const Cycle done =
      is_store_ ? store(at, address, count, port_cycles) : load(at, address, count, port_cycles);
  in_flight_[slot_] = done;
  if (++slot_ == in_flight_.size()) slot_ = 0;
  finish_ = std::max(finish_, done);
  next_issue_ = at + 1;
  position_[0] = end;
}

void CopyEngine::work(Cycle now) {
  constexpr int64_t kCostPerPortCycle = 10;
  const int64_t charged = port_cycles_charged_;
  for (;;) {
    const Cycle at = row_inside_ ? std::max(next_issue_, in_flight_[slot_]) : next_issue_;
    if (at >= now + kQuantum) {
      continue_at(at);
      break;
    }
    if (row_inside_) {
      issue(at);
      if (position_[0] < shape_.last[0]) continue;
    } else {
      skip_row(at);
    }
    if (!next_row()) {
      complete(next_issue_, finish_);
      break;
    }
  }
  busy_.cover(now, finish_);
  core_.pacer.spend((port_cycles_charged_ - charged) * kCostPerPortCycle);
}

}  // namespace tilery::simulator
