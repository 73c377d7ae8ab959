#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <queue>
#include <vector>

#include "interconnect/wire.hpp"
#include "kernel/event_queue.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::simulator {

class Die;

/// The links and switches between the chips. It routes packets hop by hop, so those from one chip
/// to another stay in order. Writes are posted: one is over for its sender once it has left the
/// chip. A signal is delivered after the writes before it.
class Fabric final : public Links, private EventQueue::Member {
 public:
  /// Between several chips, it takes the place on the event queue after the cores'. The supervisor
  /// hears `on_rest` when it falls empty.
  Fabric(const arch::ChipSpec& chip, const Kernel& kernel, EventQueue& event_queue,
         Supervisor& supervisor);
  /// In the order of their numbers.
  void attach(Die& die) { dies_.push_back(&die); }

  /// Wires the first so many chips to each other. Time and the counters start again from 0.
  /// `tracer` may be null.
  void restart(int64_t working_chips, const Mirror& mirror, Tracer* tracer);
  /// Moves no more packets, but keeps its counters.
  void stop();
  [[nodiscard]] bool is_empty() const { return packets_ == 0; }
  /// In a mirror, those of the simulated chips' packets.
  void add_counters(arch::Counters& counters) const;

  [[nodiscard]] bool reaches(int64_t code) const override {
    return code > 0 && code < arch::kMaxChips && (code + 1) / 2 < working_;
  }
  [[nodiscard]] int64_t chip_at(int64_t from, int64_t code) const override {
    return destination(from, code) % mirror_.period;
  }
  [[nodiscard]] bool is_mirrored() const override { return mirror_.period < working_; }
  [[nodiscard]] std::pair<int64_t, int64_t> link_names(int64_t from, int64_t code) const override;
  [[nodiscard]] int64_t hops(int64_t from, int64_t code) const override;
  [[nodiscard]] Cycle accepts_at(int64_t from, int64_t code) const override;
  Cycle write(int64_t from, Cycle at, int64_t address, int64_t bytes) override;
  void signal(int64_t from, Cycle at, int core, const Signal& signal) override;

 private:
  using Due = std::pair<Cycle, size_t>;  ///< and the wire's number

  Cycle act(Cycle now) override;
  [[nodiscard]] int16_t destination(int64_t from, int64_t code) const {
    return static_cast<int16_t>((mirror_.origin + from + arch::chip_distance(code) + working_) %
                                working_);
  }
  /// Moves its `node` on by a hop, and returns the wire that takes it there.
  Wire& route(Packet& packet) const;
  double inject(int64_t from, Packet packet);
  /// Sends all that can be sent on it, and then on the wires that this gives credits to.
  void pump(Wire& first);
  void take_arrivals(Wire& wire, Cycle now);
  void deliver(Wire& wire, Packet packet);
  [[nodiscard]] Cycle next_due() const;

  const arch::ChipSpec& chip_;
  const Kernel& kernel_;
  EventQueue& event_queue_;
  size_t number_ = 0;
  Supervisor& supervisor_;
  std::vector<Die*> dies_;

  int64_t working_ = 1;
  std::unique_ptr<const arch::LinkTopology> topology_;
  Mirror mirror_{1};                          ///< without one, its period is `working_`
  std::vector<std::unique_ptr<Wire>> wires_;  ///< null for those that another stands for
  std::vector<Wire*> stand_ins_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>>
      arrivals_;                          ///< the first on each busy wire
  std::multimap<Cycle, Packet> notices_;  ///< signals that wait for the writes before them
  std::vector<Wire*> unblocked_;
  int64_t packets_ = 0;
  int64_t injected_ = 0;
};

}  // namespace tilery::simulator
