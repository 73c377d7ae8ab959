#include "lower/multicast.hpp"

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using tile::Operand;

int64_t senders_of(const tile::Multicast& multicast) {
  return arch::ceil_div(multicast.length, multicast.slice_length);
}

/// The cores that need the same tiles differ only along the axes that the load does not follow.
int64_t member_of(const Core& core, const tile::Op& load) {
  int64_t worker = 0;
  int64_t stride = 1;
  for (size_t axis = 0; axis < core.parts.size(); stride *= core.program.axes[axis++].split) {
    if (!contains(load.axes, axis)) worker += core.parts[axis] * stride;
  }
  return core.program.core_of(worker) / load.multicast.core_stride % load.multicast.sharers;
}

/// The senders are spread evenly from the first sharer to the last. Any other has an empty slice.
int64_t slice_of(int64_t member, const tile::Multicast& multicast) {
  const int64_t senders = senders_of(multicast);
  for (int64_t sender = 0; sender < senders; ++sender) {
    if (member == sender * (multicast.sharers - 1) / std::max<int64_t>(senders - 1, 1))
      return sender;
  }
  return senders;
}

}  // namespace

MulticastWriter::MulticastWriter(Core& core, const tile::Op& load, const Slots& slots)
    : member(member_of(core, load)),
      slice(load, slice_of(member, load.multicast)),
      fetched(core.take_semaphores()),
      core_(core),
      multicast_(load.multicast),
      slots_(slots),
      first_core_(core.program.core_of(core.number) - member * multicast_.core_stride),
      last_core_(first_core_ + (multicast_.sharers - 1) * multicast_.core_stride),
      reported_(core.take_semaphores()),
      released_(core.take_semaphores()),
      confirmed_(core.take_semaphores()) {}

// With no load to wait for, the store engine would signal a leader that is still in the last phase.
void MulticastWriter::begin(Steps& steps) const {
  if (slice.length > 0) return;
  steps.sync({.signal = fetched, .engine = Engine::load});
  steps.sync({.wait = fetched, .engine = Engine::store});
}

void MulticastWriter::add(Stage stage, Operand number, Handshake handshake, Steps& steps) {
  steps.within({core_.scalars.less(number, core_.iterations(slice.loops()))},
               [&] { write(stage, number, handshake, steps); });
}

// No count can stand in for a slower sharer's: a core reports a tile only after the release of the
// one before, and confirms it only after its own, which follows the one before's hand-over.
void MulticastWriter::write(Stage stage, Operand number, Handshake handshake, Steps& steps) {
  const bool sends = slice.length > 0;
  switch (stage) {
    case Stage::fetch: {
      if (!sends) return;
      tile::Copy load = slice.load(core_, number);
      load.local = address(number);
      load.wait = handshake.wait;
      load.signal = fetched;
      return steps.within(
          {slots_.prefetched > 0 ? core_.scalars.less(slots_.prefetched - 1, number) : 1},
          [&] { steps.add(arch::Opcode::load, load); });
    }
    case Stage::report: return tell_leader(sends ? fetched : handshake.wait, reported_, steps);
    case Stage::release: return tell_all(reported_, multicast_.sharers, released_, steps);
    case Stage::send: {
      if (!sends) return steps.sync({.wait = released_, .engine = Engine::store});
      tile::Copy store = slice.store();
      store.wait = released_;
      store.local = address(number);
      store.global = store.local + arch::kPeerScratchpadBase;
      store.core = first_core_;
      store.last_core = last_core_;
      store.core_stride = multicast_.core_stride;
      return steps.add(arch::Opcode::store, store);
    }
    case Stage::confirm:
      if (sends) tell_leader(0, confirmed_, steps);
      return;
    case Stage::hand_over:
      return tell_all(confirmed_, senders_of(multicast_), handshake.signal, steps);
  }
}

Operand MulticastWriter::address(Operand number) const {
  tile::Scalars& scalars = core_.scalars;
  return scalars.mul(scalars.remainder(number + slots_.first, slots_.count), slots_.stride,
                     slots_.address + slice.offset);
}

void MulticastWriter::tell_leader(Operand wait, int64_t signal, Steps& steps) const {
  steps.sync({.wait = wait,
              .signal = signal,
              .engine = Engine::store,
              .scope = arch::Scope::one,
              .core = first_core_ + multicast_.sharers / 2 * multicast_.core_stride});
}

void MulticastWriter::tell_all(int64_t wait, int64_t take, Operand signal, Steps& steps) const {
  if (member != multicast_.sharers / 2) return;
  steps.sync({.wait = wait,
              .signal = signal,
              .engine = Engine::store,
              .take = take,
              .scope = arch::Scope::group,
              .core = first_core_,
              .last_core = last_core_,
              .core_stride = multicast_.core_stride});
}

}  // namespace tilery::compiler
