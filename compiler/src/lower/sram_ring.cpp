#include "lower/sram_ring.hpp"

namespace tilery::compiler {

using arch::Engine;
using tile::Operand;

RingWriter::RingWriter(Core& core, const tile::Op& load, const Slots& slices, int64_t rings,
                       const arch::ChipSpec& chip)
    : fetched(core.take_semaphores()),
      core_(core),
      load_(load),
      multicast_(load.multicast),
      slices_(slices),
      tells_all_(multicast_.sharers == chip.core.count),
      stored_(core.take_semaphores(multicast_.sharers)) {
  // The cores that need the same tiles differ only along the axes that the load does not follow.
  Shape users = {0};
  int64_t rank = 0;
  int64_t group = 0;
  int64_t groups = 1;
  int64_t stride = 1;
  for (size_t axis = 0; axis < core.parts.size(); stride *= core.program.axes[axis++].split) {
    const int64_t part = core.parts[axis];
    const int64_t split = core.program.axes[axis].split;
    const int64_t before = std::ssize(users);
    if (contains(load.axes, axis)) {
      group += part * std::exchange(groups, groups * split);
      for (int64_t& user : users) user += part * stride;
      continue;
    }
    rank += part * before;
    for (int64_t i = before; i < before * split; ++i) users.push_back(users[i - before] + stride);
  }
  member_ = rank % multicast_.sharers;
  sharers_.assign(users.begin() + rank - member_,
                  users.begin() + rank - member_ + multicast_.sharers);
  ring_ = rings +
          (group + rank / multicast_.sharers * groups) * multicast_.slots * multicast_.slot_bytes;
  for (int64_t& sharer : sharers_) sharer = core.program.core_of(sharer);
}

Operand RingWriter::slot(Operand number) const {
  return core_.scalars.mul(core_.scalars.remainder(number, multicast_.slots), multicast_.slot_bytes,
                           ring_);
}

void RingWriter::fetch(Operand number, Steps& steps) {
  tile::Scalars& scalars = core_.scalars;
  const Slice own = slice();
  steps.within({scalars.less(number, core_.iterations(own.loops()))}, [&] {
    tile::Copy load = own.load(core_, number);
    // The slice's room is free: the load engine has waited for its store of `lead + 1` tiles ago.
    load.local = scalars.mul(scalars.remainder(number + slices_.first, slices_.count),
                             slices_.stride, slices_.address);
    load.signal = fetched;
    steps.within({slices_.prefetched > 0 ? scalars.less(slices_.prefetched - 1, number) : 1},
                 [&] { steps.add(arch::Opcode::load, load); });

    const int64_t stored = stored_ << member_;
    tile::Copy store = own.store();
    store.wait = fetched;
    store.signal = tells_all_ ? 0 : stored;
    store.global = slot(number) + own.offset;
    store.local = load.local;
    steps.add(arch::Opcode::store, store);
    if (tells_all_) {
      return steps.sync({.signal = stored, .engine = Engine::store, .scope = arch::Scope::all});
    }
    for (const int64_t core : sharers_) {
      if (core == sharers_[member_]) continue;
      steps.sync(
          {.signal = stored, .engine = Engine::store, .scope = arch::Scope::one, .core = core});
    }
  });
}

tile::Copy RingWriter::gather(Operand wait) const {
  // A tile that stays in the shared SRAM is gathered in every sweep, but arrives only in the first.
  const AxisSet sweeps = load_.kept & ~core_.program.tiles[load_.writes].kept;
  return {.wait = core_.in_first(sweeps, (stored_ << multicast_.sharers) - stored_, wait),
          .type = std::get<tile::Copy>(load_.fields).type,
          .global = slot(core_.iteration(slice().loops())),
          .local = core_.tiles[load_.writes],
          .size = {multicast_.length * multicast_.stride},
          .global_stride = {1},
          .local_stride = {1}};
}

}  // namespace tilery::compiler
