#pragma once

#include <deque>
#include <memory>
#include <utility>

#include "core/completion.hpp"
#include "core/core.hpp"
#include "core/unit.hpp"
#include "kernel/kernel.hpp"
#include "memory/sockets.hpp"
#include "memory/zeroed_bytes.hpp"

namespace tilery::simulator {

/// The model of a core: one process that advances whichever of its units are due.
class CoreModel final : public Process, public Core, private Probe {
 public:
  CoreModel(const sc_core::sc_module_name& name, Kernel& kernel, const arch::ChipSpec& chip,
            const Options& options, int number, CoreListener& listener,
            AddressSpace& global_accesses);
  ~CoreModel() override;

  InitiatorSocket& socket() { return master_.socket; }

  void clear() override;
  void start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) override;
  void stop() override;
  void receive(Cycle at, const Signal& signal) override;
  [[nodiscard]] State state() const override { return state_; }
  [[nodiscard]] Wait wait(int unit) const override;
  void add_counters(Cycle now, arch::Counters& counters) const override;

 private:
  struct Units;

  void act(Cycle now) override;
  /// Returns when the next unit is due.
  Cycle advance_units(Cycle now);
  void read_local(int64_t address, std::span<std::byte> bytes) const override;
  void read_global(int64_t address, std::span<std::byte> bytes) const override;

  mutable Master master_;
  ZeroedBytes scratchpad_;
  ZeroedBytes accumulators_;
  CoreParts parts_;
  std::unique_ptr<Units> units_;
  const Unit* advancing_ = nullptr;
  std::deque<std::pair<Cycle, Signal>> inbox_;
  State state_ = State::halted;
};

}  // namespace tilery::simulator
