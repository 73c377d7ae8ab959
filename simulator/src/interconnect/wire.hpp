#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "core/core.hpp"
#include "kernel/gauge.hpp"
#include "tilery/arch/link_topology.hpp"

namespace tilery::simulator {

class Wire;

/// A write to another chip, or a signal if it has no bytes.
struct Packet {
  struct Notice {
    int core;
    Signal signal;
  };

  double at = 0;  ///< when it is at the start of its wire; once it has left, at the end
  int16_t chip = 0;
  int16_t node = 0;  ///< at the end of its wire. In a mirror, that wire stands for others too
  int32_t bytes = 0;
  int64_t address = 0;
  std::unique_ptr<Notice> notice{};
  Wire* came_by = nullptr;  ///< it holds a place in the buffer at the end of that one
  double promised = 0;      ///< when it should have left, if nothing but its queue holds it up
};

/// One direction of the links between two nodes, with credit-based flow control: a packet leaves
/// only for a free place in the buffer at the far end, which holds two round trips' worth. Packets
/// that go straight on have priority, and half of the credits to themselves. So a ring can never
/// fill up and deadlock (bubble flow control). Times are in fractions of a cycle.
class Wire {
 public:
  Wire(const arch::ChipSpec& chip, const arch::LinkTopology& topology, size_t which, int64_t chips,
       Tracer* tracer);

  /// Queues it, and returns when it should have left.
  double offer(Packet packet);
  /// Gives the next packet its time on the wire, if a credit is known to come for it, and returns
  /// whether it did. It is then the last in `flying`, and its earlier place is freed.
  bool send_next(Cycle now);
  /// A packet gives up its place at the far end at this time.
  void free_place(double at) { returning_.push_back(at + latency_); }
  /// When its senders should try again: `now`, unless its queue is behind its promises.
  [[nodiscard]] Cycle accepts_at(Cycle now) const;

  void add_counters(arch::Counters& counters) const;

  const size_t number;
  const arch::LinkTopology::Wire plan;
  std::deque<Packet> flying;
  Cycle written = 0;  ///< when the writes that it has brought will all be in memory

 private:
  [[nodiscard]] double length_of(const Packet& packet) const {
    return static_cast<double>(packet.bytes + overhead_) * cycles_per_byte_;
  }

  const bool leaves_chip_;
  const int64_t overhead_;
  const double cycles_per_byte_;
  const double latency_;
  const double packet_cycles_;  ///< of the largest
  const int64_t places_;
  const Gauge gauge_;

  std::deque<Packet> passing_;
  std::deque<Packet> entering_;
  int64_t unused_;                ///< credits that it has had from the start
  std::deque<double> returning_;  ///< when each of the others is back, as far as that is known
  double free_ = 0;
  double queued_cycles_ = 0;

  double busy_ = 0;
  double stall_ = 0;
  int64_t bytes_ = 0;
  int64_t forwarded_bytes_ = 0;
};

}  // namespace tilery::simulator
