#include "ring/link.hpp"

#include <algorithm>
#include <utility>

#include "ring/die.hpp"

namespace tilery::simulator {

using arch::Counter;

Link::Link(const Board& board, size_t number, Die& receiver, Tracer::Path path)
    : board_(board),
      number_(number),
      receiver_(receiver),
      path_(path),
      width_(board.chip.links.count / 2),
      cycles_per_byte_(board.chip.clock / board.chip.links.bandwidth / static_cast<double>(width_)),
      latency_(whole(board.chip.links.latency * board.chip.clock)) {
  board.event_queue.enrol(number, *this);
}

void Link::stop() {
  wire_.clear();
  arrived_.clear();
  board_.event_queue.cancel(number_);
}

void Link::restart(const Gauge& gauge) {
  stop();
  gauge_ = gauge;
  free_ = stall_ = 0;
  written_ = bytes_ = 0;
}

Cycle Link::write(Cycle at, int64_t address, int64_t bytes) {
  stall_ += std::max(free_ - static_cast<double>(at), 0.0);
  bytes_ += bytes;
  return send(at, {.address = address, .bytes = bytes});
}

void Link::signal(Cycle at, int core, const Signal& signal) {
  send(at, {.core = core, .signal = signal});
}

Cycle Link::send(Cycle at, Packet packet) {
  const double begin = std::max(free_, static_cast<double>(at));
  free_ = begin + static_cast<double>(packet.bytes) * cycles_per_byte_;
  gauge_.record(path_, begin, free_, packet.bytes);
  const Cycle left = whole(free_);
  packet.due = left + latency_;
  if (wire_.empty()) board_.event_queue.hasten(number_, packet.due);
  wire_.push_back(std::move(packet));
  return left;
}

// The receiver's memory is booked only now, as a DRAM bank serves requests in the order of booking.
Cycle Link::act(Cycle now) {
  for (; !wire_.empty() && wire_.front().due <= now; wire_.pop_front()) {
    Packet& packet = wire_.front();
    if (packet.bytes > 0) {
      written_ = std::max(written_, receiver_.entrance().write(now, packet.address, packet.bytes));
    } else {
      packet.due = written_;
      arrived_.push_back(std::move(packet));
    }
  }
  for (; !arrived_.empty() && arrived_.front().due <= now; arrived_.pop_front()) {
    receiver_.deliver(arrived_.front().core, arrived_.front().signal);
  }
  if (is_empty()) board_.supervisor.on_rest();
  return std::min(wire_.empty() ? kNever : wire_.front().due,
                  arrived_.empty() ? kNever : arrived_.front().due);
}

void Link::add_counters(arch::Counters& counters) const {
  counters[Counter::link_busy] += whole(static_cast<double>(bytes_ * width_) * cycles_per_byte_);
  counters[Counter::link_stall] += whole(stall_);
  counters[Counter::link_bytes] += bytes_;
}

}  // namespace tilery::simulator
