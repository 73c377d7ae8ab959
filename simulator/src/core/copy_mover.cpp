#include "core/copy_mover.hpp"

#include <span>

#include "core/peer_stores.hpp"
#include "values/value_queue.hpp"

namespace tilery::simulator {
namespace {

constexpr int kSlabs = arch::kDims - 1;
constexpr int64_t kMaxElements = 1 << 18;

/// Roughly how long the host takes, in nanoseconds.
int64_t host_cost(int64_t elements) { return 100 + elements / 2; }

}  // namespace

CopyMover::CopyMover(CoreParts& core, bool is_store) : core_(core), is_store_(is_store) {}

void CopyMover::start(const arch::Copy& op, const CopyShape& shape, int64_t place, Cycle now) {
  using enum Transfer::Kind;
  const int64_t bytes = arch::element_bytes(op.type);
  whole_.kind = !is_store_ ? load : op.add != 0 ? add : store;
  whole_.type = op.type;
  whole_.fill = static_cast<uint32_t>(op.fill);
  whole_.scratchpad = core_.local.scratchpad;
  whole_.local = op.local;
  chip_base_ = arch::chip_base(place);
  whole_.global = op.global + (shape.to_peers ? -arch::kPeerScratchpadBase : chip_base_);
  receivers_ = shape.to_peers ? std::optional(arch::CoreSet::of(op)) : std::nullopt;
  for (int d = 0; d < arch::kDims; ++d) {
    whole_.axes[d] = {op.size[d], shape.first[d], shape.last[d], op.global_stride[d] * bytes,
                      op.local_stride[d] * bytes};
    if (is_store_ && d != kSlabs) whole_.narrow(d, shape.first[d], shape.last[d]);
  }
  position_ = shape.first[kSlabs];
  paid_until_ = now;

  const bool selects = op.indexed != 0 && position_ < shape.last[kSlabs];
  reach_ = selects ? Footprint{} : shape.global;
  if (!is_store_) {
    add_slabs(0, selects ? position_ : op.size[kSlabs], 0);
  } else if (!selects) {
    add_slabs(position_, shape.last[kSlabs], 0);
  }
}

int64_t CopyMover::read_index(int64_t address) {
  finish();  // this index may fault, and those before it must have had their effect
  int32_t index = 0;
  core_.values.read_local(core_.local, address, std::as_writable_bytes(std::span(&index, 1)));
  return index;
}

void CopyMover::select(int64_t index, const Footprint& bytes) {
  reach_ = bytes;
  const int64_t position = position_++;
  const Transfer::Axis& slabs = whole_.axes[kSlabs];
  if (!is_store_ && position_ == slabs.last) add_slabs(slabs.last, slabs.size, 0);
  add_slabs(position, position + 1, index - position);
}

void CopyMover::add_slabs(int64_t begin, int64_t end, int64_t shift) {
  if (begin == end) return;
  Transfer& part = pieces_.emplace_back(whole_);
  part.narrow(kSlabs, begin, end);
  part.global += static_cast<uint64_t>(shift) * static_cast<uint64_t>(part.axes[kSlabs].global);
  part.simplify();
}

void CopyMover::move_piece() {
  Transfer piece = pieces_.back();
  pieces_.pop_back();
  while (piece.elements() > kMaxElements) pieces_.push_back(piece.halve());
  const int64_t elements = piece.elements();
  if (receivers_) {
    for_each_peer(*receivers_, core_.number_on_chip(), [&](int core) {
      piece.peer = core_.peer(core).local.scratchpad;
      core_.values.add(piece, host_cost(elements));
    });
  } else {
    core_.values.add(piece, chip_base_ + reach_.begin(), chip_base_ + reach_.end(),
                     host_cost(elements));
  }
  core_.pacer.spend(host_cost(elements));
  if (!pieces_.empty()) paid_until_ += elements / core_.chip.scratchpad_width();
}

}  // namespace tilery::simulator
