#include "lower/layout.hpp"

#include <algorithm>

namespace tilery::compiler {

Layout::Layout(Core& core, const Placement& placement) : core_(core), top_(placement.top) {
  const tile::Program& program = core.program;
  for (const tile::Tile& tile : program.tiles) {
    const int64_t fills = core.iterations(tile.loops & ~tile.kept);
    const int64_t count = tile.kept != 0 ? core.iterations(program.inside(tile.loops, tile.kept))
                                         : std::min(tile.slots, fills);
    tiles.push_back({count, fills > count});
  }
  for (const tile::Op& op : program.ops) {
    if (op.multicast.sharers > 0) slices[op.writes].count = op.multicast.lead + 1;
  }
  const auto place_slices = [&](const tile::Op& op) {
    if (op.multicast.sharers > 0) place(slices[op.writes], op.multicast.slice_bytes, false);
  };
  if (placement.op >= 0) {
    const tile::Op& op = program.ops[placement.op];
    Slots& slots = op.multicast.sharers > 0 ? slices[op.writes] : tiles[op.writes];
    slots.prefetched = std::min(
        {placement.prefetched, core.iterations(program.inside(op.loops, op.kept)), slots.count});
    op.multicast.sharers > 0 ? place_slices(op) : place_tile(op.writes);
  }
  for (size_t tile = 0; tile < tiles.size(); ++tile) place_tile(tile);
  for (const tile::Op& op : program.ops) place_slices(op);
}

void Layout::place(Slots& slots, int64_t bytes, bool in_accumulators) {
  if (slots.stride != 0) return;
  int64_t& used = in_accumulators ? accumulators_ : scratchpad_;
  const int64_t before = std::exchange(used, used + bytes * slots.count);
  slots.stride = bytes;
  slots.address = in_accumulators ? arch::kAccumulatorBase + before
                                  : arch::kScratchpadBase + (top_ > 0 ? top_ - used : before);
  if (top_ > 0 && slots.prefetched > 0) slots.first = slots.count - slots.prefetched;
}

void Layout::place_tile(size_t tile) {
  Slots& slots = tiles[tile];
  if (slots.stride != 0) return;
  const std::vector<tile::Tile>& all = core_.program.tiles;
  const tile::Tile& own = all[tile];
  const auto rotates = [&](size_t each) {
    return tiles[each].is_reused && tiles[each].count > 1 && all[each].kept == 0;
  };
  if (!rotates(tile)) {
    // The loops' indices say which slot is in use.
    place(slots, own.bytes, own.in_accumulators);
    if (top_ > 0 && slots.prefetched > 0) {
      slots.address += (slots.count - 1) * slots.stride;
      slots.stride = -slots.stride;
      slots.first = 0;
    }
    const AxisSet over = slots.count > 1 ? core_.program.inside(own.loops, own.kept) : 0;
    core_.tiles[tile] = core_.iteration(over, slots.stride) + slots.address;
    return;
  }

  std::vector<size_t> members = {tile};
  int64_t bytes = own.bytes;
  for (size_t other = tile + 1; slots.prefetched == 0 && other < all.size(); ++other) {
    if (rotates(other) && tiles[other].stride == 0 && tiles[other].count == slots.count &&
        all[other].loops == own.loops && all[other].in_accumulators == own.in_accumulators) {
      bytes += all[members.emplace_back(other)].bytes;
    }
  }
  place(slots, bytes, own.in_accumulators);
  const Ring& ring = rings_.emplace_back(
      Ring{own.loops & core_.loops, slots, core_.variable(slots.first * slots.stride)});
  int64_t address = slots.address;
  for (const size_t member : members) {
    tiles[member] = ring.slots;
    tiles[member].address = std::exchange(address, address + all[member].bytes);
    core_.tiles[member] = ring.offset + tiles[member].address;
  }
}

void Layout::rotate(AxisSet loops, Steps& steps) const {
  for (const auto& [own, slots, offset] : rings_) {
    if (own != loops) continue;
    if (slots.count == 2) {
      core_.set(steps, offset, slots.stride, arch::ScalarOp::sub, offset);
      continue;
    }
    core_.set(steps, offset, offset + slots.stride);
    steps.within({offset - (slots.count * slots.stride - 1)}, [&] { core_.set(steps, offset, 0); });
  }
}

}  // namespace tilery::compiler
