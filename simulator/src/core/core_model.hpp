#pragma once

#include <memory>

#include "core/completion.hpp"
#include "core/core.hpp"
#include "core/unit.hpp"
#include "kernel/event_queue.hpp"
#include "memory/memory_system.hpp"
#include "values/zeroed_bytes.hpp"

namespace tilery::simulator {

/// The model of a core: on each of its turns it advances whichever of its units are due.
class CoreModel final : public sc_core::sc_module,
                        public Core,
                        private EventQueue::Member,
                        private Probe {
 public:
  CoreModel(const sc_core::sc_module_name& name, const CoreAdapter& adapter);
  ~CoreModel() override;

  void clear() override;
  void start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) override;
  void stop() override;
  void receive(Cycle at, const Signal& signal) override;
  [[nodiscard]] State state() const override { return state_; }
  [[nodiscard]] Wait wait(int unit) const override;
  void add_counters(Cycle now, arch::Counters& counters) const override;
  CoreParts& parts() { return parts_; }

 private:
  struct Units;

  Cycle act(Cycle now) override;
  /// For a cycle in which only the load and store engines are due. True if they did no more than
  /// make requests, which no other unit can notice.
  bool stream(Cycle now);
  /// Returns when the next unit is due.
  Cycle advance_units(Cycle now);
  void advance_sequencer(Cycle now);
  /// Tells the supervisor if the core has halted or is stuck. Returns what `act` should.
  Cycle rest_until(Cycle next);
  void read_local(int64_t address, std::span<std::byte> bytes) const override;
  void read_global(int64_t address, std::span<std::byte> bytes) const override;

  Master master_;
  ZeroedBytes scratchpad_;
  ZeroedBytes accumulators_;
  CoreParts parts_;
  std::unique_ptr<Units> units_;
  const Unit* advancing_ = nullptr;
  Inbox inbox_;
  Cycle others_due_ = 0;  ///< when anything but the load and store engines next is
  State state_ = State::halted;
};

}  // namespace tilery::simulator
