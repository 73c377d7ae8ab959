#pragma once

#include <cstdint>
#include <deque>

#include "core/core.hpp"
#include "kernel/event_queue.hpp"
#include "kernel/gauge.hpp"
#include "memory/route.hpp"

namespace tilery::simulator {

class Die;

/// One direction of the links from a chip to a neighbour, as a single wire. Writes are posted: one
/// is over for its sender once it is on the wire. A signal is delivered after the writes before it.
class Link final : public Outlet, private EventQueue::Member {
 public:
  /// `number` is its place on the event queue. The supervisor hears `on_rest` when the link falls
  /// empty.
  Link(const Board& board, size_t number, Die& receiver, Tracer::Path path);

  /// Drops what it holds, but keeps its counters.
  void stop();
  /// Time and the counters start again from 0.
  void restart(const Gauge& gauge);
  [[nodiscard]] bool is_empty() const { return wire_.empty() && arrived_.empty(); }

  Cycle write(Cycle at, int64_t address, int64_t bytes) override;
  /// To one of the receiver's cores, or to all.
  void signal(Cycle at, int core, const Signal& signal);

  void add_counters(arch::Counters& counters) const;

 private:
  /// A write, or a signal if it has no bytes.
  struct Packet {
    Cycle due = 0;
    int64_t address = 0;
    int64_t bytes = 0;
    int core = 0;
    Signal signal{};
  };

  Cycle act(Cycle now) override;
  /// Returns when it has left.
  Cycle send(Cycle at, Packet packet);

  const Board& board_;
  const size_t number_;
  Die& receiver_;
  const Tracer::Path path_;
  const int64_t width_;  ///< links side by side
  const double cycles_per_byte_;
  const Cycle latency_;

  std::deque<Packet> wire_;
  std::deque<Packet> arrived_;  ///< signals that wait for the writes before them
  double free_ = 0;             ///< when the wire is, in fractions of a cycle
  Cycle written_ = 0;           ///< when the writes that have arrived will be in memory
  int64_t bytes_ = 0;
  double stall_ = 0;
  Gauge gauge_;
};

}  // namespace tilery::simulator
