// The ways that are not worth inlining: across a topology that takes time, and to other cores.
#include "memory/route.hpp"

namespace tilery::simulator {

using Kind = Noc::End::Kind;

Noc::End Route::own_end(int64_t address) const {
  if (owner_ == Owner::host) return gateway(address);
  return {Kind::core, number_};
}

Noc::End Route::memory_end(int64_t address) const {
  if (address < arch::kSharedSramBase) return {Kind::dram_channel, dram_.channel_of(address)};
  return {Kind::sram_bank, shared_sram_.bank_of(address - arch::kSharedSramBase)};
}

Cycle Route::read_far(Cycle at, int64_t address, int64_t bytes) {
  const Noc::End own = own_end(address);
  const Noc::End memory = memory_end(address);
  const Noc::Packet packet{beats(address, bytes), bytes};
  const Cycle answered = cross(at + noc_.latency(own, memory), address, bytes, false) - latency_;
  const Cycle head = noc_.carry(answered, memory, own, packet) + latency_;
  return owner_ == Owner::host ? head + packet.beats : carry(inward_, head, address, bytes);
}

Cycle Route::carry_far(Cycle sent, Noc::End to, int64_t address, int64_t bytes) {
  const Noc::Packet packet{beats(address, bytes), bytes};
  const Cycle head = owner_ == Owner::host ? sent : sent - packet.beats;
  return noc_.carry(head, own_end(address), to, packet) + packet.beats;
}

Cycle Route::write_far(Cycle sent, int64_t address, int64_t bytes) {
  const Noc::End memory = memory_end(address);
  return cross(carry_far(sent, memory, address, bytes), address, bytes, true) +
         noc_.latency(memory, own_end(address));
}

std::span<const Route::Delivery> Route::multicast(Cycle at, arch::CoreSet receivers,
                                                  int64_t address, int64_t bytes) {
  const Noc::Packet packet{beats(address, bytes), bytes};
  arrivals_.resize(receivers.size());
  noc_.multicast(outward_.use(at, packet.beats) - packet.beats, number_, receivers, packet,
                 arrivals_);
  deliveries_.clear();
  for (int i = 0; i < std::ssize(arrivals_); ++i) {
    const int core = receivers[i];
    if (core == number_) continue;
    Route& receiver = *cores_[core];
    receiver.received_ += bytes;
    deliveries_.push_back(
        {core, receiver.carry(receiver.inward_, arrivals_[i] + latency_, address, bytes),
         latency_ + noc_.latency({Kind::core, core}, {Kind::core, number_})});
  }
  return deliveries_;
}

}  // namespace tilery::simulator
