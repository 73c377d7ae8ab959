#pragma once

#include <memory>
#include <vector>

#include "core/core.hpp"
#include "memory/memory_system.hpp"
#include "ring/link.hpp"

namespace tilery::simulator {

/// One chip: its cores, its memories, and the links that leave it.
class Die final : public sc_core::sc_module, private CoreListener {
 public:
  Die(const sc_core::sc_module_name& name, const Board& board, int number,
      const CoreFactory& make_core);
  /// Only in a ring.
  void connect(Die& next, Die& previous);

  [[nodiscard]] const std::vector<std::unique_ptr<Core>>& cores() const { return cores_; }
  MemorySystem& memory() { return memory_; }
  /// The way in from outside, which no core's port limits.
  Route& entrance() { return memory_.host_port().route(); }
  /// Sends a signal across this chip's network, to one core or to `kAllCores`.
  void deliver(int core, const Signal& signal);

  /// Forgets all but the memories' contents. Time and the counters start again from 0.
  /// `tracer` may be null.
  void restart(Tracer* tracer);
  /// Halts the cores and empties the links.
  void stop();
  [[nodiscard]] bool is_sending() const;
  void add_counters(arch::Counters& counters) const;

 private:
  void on_signal(int core, const Signal& signal) override;

  const Board board_;
  const int number_;
  MemorySystem memory_;
  std::vector<std::unique_ptr<Core>> cores_;
  std::vector<std::unique_ptr<Link>> links_;  ///< to the next chip, and to the previous
};

}  // namespace tilery::simulator
