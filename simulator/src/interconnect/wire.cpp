#include "interconnect/wire.hpp"

#include <algorithm>

namespace tilery::simulator {
namespace {

constexpr int64_t kMinPlaces = 8;
/// A store engine cuts requests so far ahead, and would not notice a shorter wait.
constexpr Cycle kMinRetryCycles = 32;
/// About what a memory takes to accept a write, beyond the network on the chip.
constexpr double kWriteCycles = 64;

Tracer::Path path_of(arch::LinkTopology::Way way) {
  using enum arch::LinkTopology::Way;
  switch (way) {
    case next: return Tracer::Path::next_chip;
    case previous: return Tracer::Path::previous_chip;
    case next_row: return Tracer::Path::next_row;
    case previous_row: return Tracer::Path::previous_row;
    case up: return Tracer::Path::to_switch;
    case down: break;
  }
  return Tracer::Path::from_switch;
}

double round_trip_cycles(const arch::ChipSpec& chip, double latency) {
  return 2 * (latency + static_cast<double>(chip.network.latency)) + kWriteCycles;
}

}  // namespace

Wire::Wire(const arch::ChipSpec& chip, const arch::LinkTopology& topology, size_t which,
           int64_t chips, Tracer* tracer)
    : number(which),
      plan(topology.wires()[which]),
      leaves_chip_(plan.from < chips),
      overhead_(chip.links.packet_overhead),
      cycles_per_byte_(chip.clock / chip.links.bandwidth / static_cast<double>(plan.links)),
      latency_(plan.latency * chip.clock),
      packet_cycles_(static_cast<double>(chip.network.request_size + overhead_) * cycles_per_byte_),
      places_(whole(2 * round_trip_cycles(chip, latency_) / packet_cycles_) + kMinPlaces),
      gauge_{std::min(plan.from, plan.to) < chips ? tracer : nullptr,
             static_cast<int>(leaves_chip_ ? plan.from : plan.to)},
      unused_(places_) {}

double Wire::offer(Packet packet) {
  const double length = length_of(packet);
  const double promised = std::max(free_ + queued_cycles_, packet.at) + length;
  packet.promised = promised;
  queued_cycles_ += length;
  const bool passes = packet.came_by != nullptr && packet.came_by->plan.way == plan.way;
  (passes ? passing_ : entering_).push_back(std::move(packet));
  return promised;
}

bool Wire::send_next(Cycle now) {
  const bool passes = !passing_.empty();
  std::deque<Packet>& queue = passes ? passing_ : entering_;
  if (queue.empty() || unused_ + std::ssize(returning_) <= (passes ? 0 : places_ / 2)) return false;
  Packet& packet = flying.emplace_back(std::move(queue.front()));
  queue.pop_front();

  double begin = std::max({free_, packet.at, static_cast<double>(now)});
  if (unused_ > 0) {
    --unused_;
  } else {
    begin = std::max(begin, returning_.front());
    returning_.pop_front();
  }
  const double length = length_of(packet);
  free_ = begin + length;
  queued_cycles_ -= length;
  busy_ += length;
  if (packet.bytes > 0) {
    stall_ += begin - packet.at;
    gauge_.record(path_of(plan.way), begin, free_, packet.bytes);
  }
  (packet.came_by != nullptr ? forwarded_bytes_ : bytes_) += packet.bytes;
  if (packet.came_by != nullptr) packet.came_by->free_place(begin);
  packet.at = free_ + latency_;
  return true;
}

// What is already on the wire keeps it busy for longer than the senders wait.
Cycle Wire::accepts_at(Cycle now) const {
  if (entering_.empty() || entering_.front().promised >= static_cast<double>(now)) return now;
  return now + std::max(whole(packet_cycles_ * static_cast<double>(places_) / 16), kMinRetryCycles);
}

void Wire::add_counters(arch::Counters& counters) const {
  using arch::Counter;
  if (leaves_chip_) counters[Counter::link_busy] += whole(busy_ * static_cast<double>(plan.links));
  counters[Counter::link_stall] += whole(stall_);
  counters[Counter::link_bytes] += bytes_;
  counters[Counter::link_forwarded_bytes] += forwarded_bytes_;
}

}  // namespace tilery::simulator
