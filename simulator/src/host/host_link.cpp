#include "host/host_link.hpp"

#include <algorithm>

#include "memory/master.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::simulator {

using arch::Counter;

HostLink::HostLink(const arch::ChipSpec& chip)
    : request_size_(chip.network.request_size),
      cycles_per_byte_(chip.clock / chip.host_link.bandwidth),
      latency_(whole(chip.host_link.latency * chip.clock)) {}

void HostLink::restart(const Gauge& gauge) {
  bytes_ = done_ = stall_ = command_bytes_ = 0;
  gauge_ = gauge;
}

Cycle HostLink::cycles_for(int64_t bytes) const {
  return whole(static_cast<double>(bytes) * cycles_per_byte_);
}

Cycle HostLink::fetch_command(Cycle now) {
  command_bytes_ = sizeof(arch::Command);
  return now + 2 * latency_ + std::max<Cycle>(cycles_for(command_bytes_), 1);
}

void HostLink::begin_copy(Cycle now, const arch::Command& command, GlobalMemory& memory) {
  memory_ = &memory;
  to_device_ = command.kind == arch::Command::to_device;
  address_ = arch::within_chip(static_cast<int64_t>(command.device));
  bytes_ = static_cast<int64_t>(command.bytes);
  // The device has to ask the host for data, but can send its own unasked.
  begin_ = to_device_ ? now + 2 * latency_ : now;
  finish_ = now;
  in_flight_.assign(kRequestsInFlight, now);
  slot_ = 0;
}

Cycle HostLink::carry(Cycle ready, int64_t bytes) {
  stall_ = std::max(stall_, ready - begin_ - cycles_for(done_));
  const double from =
      static_cast<double>(begin_ + stall_) + static_cast<double>(done_) * cycles_per_byte_;
  gauge_.record(Tracer::Path::host, from, from + static_cast<double>(bytes) * cycles_per_byte_,
                bytes);
  done_ += bytes;
  return begin_ + stall_ + cycles_for(done_);
}

Cycle HostLink::continue_copy(std::byte* host) {
  for (int i = 0; i < kRequestsPerEvent && is_copying(); ++i) {
    const int64_t address = address_ + done_;
    const int64_t bytes = std::min(request_size_ - (address & (request_size_ - 1)), bytes_ - done_);
    std::byte* const data = host == nullptr ? nullptr : host + done_;
    // Slots free in order, so their times never fall.
    const Cycle vacant = in_flight_[slot_];
    const Cycle over = to_device_ ? memory_->write(carry(vacant, bytes), address, data, bytes)
                                  : carry(memory_->read(vacant, address, data, bytes), bytes);
    in_flight_[slot_] = finish_ = std::max(finish_, over);
    slot_ = (slot_ + 1) % kRequestsInFlight;
  }
  if (is_copying()) return in_flight_[slot_];
  return to_device_ ? finish_ : finish_ + latency_;
}

void HostLink::repeat(int64_t done, std::byte* host, Master& memory) const {
  while (done < done_) {
    const int64_t address = address_ + done;
    const int64_t bytes = std::min(request_size_ - (address & (request_size_ - 1)), done_ - done);
    to_device_ ? memory.poke(address, host + done, bytes)
               : memory.peek(address, host + done, bytes);
    done += bytes;
  }
}

void HostLink::add_counters(arch::Counters& counters) const {
  counters[Counter::host_link_busy] += cycles_for(command_bytes_) + cycles_for(done_);
  counters[Counter::host_link_stall] += stall_;
  counters[Counter::host_link_bytes] += done_;
}

}  // namespace tilery::simulator
