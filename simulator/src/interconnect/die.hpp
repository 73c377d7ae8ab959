#pragma once

#include <memory>
#include <vector>

#include "core/core.hpp"
#include "memory/memory_system.hpp"

namespace tilery::simulator {

/// One chip: its cores, its memories, and its way to the others.
class Die final : public sc_core::sc_module, private CoreListener, private Outlet {
 public:
  Die(const sc_core::sc_module_name& name, const Board& board, int number,
      const CoreFactory& make_core);

  [[nodiscard]] const std::vector<std::unique_ptr<Core>>& cores() const { return cores_; }
  MemorySystem& memory() { return memory_; }
  /// The way in from outside, which no core's port limits.
  Route& entrance() { return memory_.host_port().route(); }
  /// Sends a signal from another chip across this chip's network, to one core or to `kAllCores`.
  void deliver(int core, const Signal& signal);

  /// Forgets all but the memories' contents. Time and the counters start again from 0.
  /// `tracer` may be null.
  void restart(Tracer* tracer);
  /// Halts the cores.
  void stop();
  void add_counters(arch::Counters& counters) const;

 private:
  void on_signal(int core, const Signal& signal) override;
  Cycle write(Cycle at, int64_t address, int64_t bytes) override;
  Core& peer(int core) override { return *cores_[core]; }
  void deliver(Noc::End from, int core, const Signal& signal);
  /// Where a core's signals leave the chip, and where those for it enter.
  static Noc::End gateway_above(int64_t core) { return {Noc::End::Kind::gateway, 2 * core}; }

  const Board board_;
  const int number_;
  MemorySystem memory_;
  std::vector<std::unique_ptr<Core>> cores_;
};

}  // namespace tilery::simulator
