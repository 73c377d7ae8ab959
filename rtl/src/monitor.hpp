// Watches a core's trace pins. It raises the faults that hardware cannot find (races, overlapping
// operands, oversized instructions) and tells an observer what each instruction wrote, and a tracer
// when it ran. It never changes a value or a cycle, and leaves to the hardware every fault that is
// the hardware's to find.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "core/completion.hpp"
#include "core/core.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::rtl {

/// The `trace_*` pins of `tilery_core` in one cycle. `start` and `retire` have a bit for each unit.
struct Trace {
  bool decode = false;
  int64_t offset = 0;
  uint64_t word = 0;
  int64_t value = 0;
  bool execute = false;
  uint32_t start = 0;
  uint32_t retire = 0;
  int64_t cycle = 0;
  /// Each engine's counters, with this cycle counted.
  std::array<int64_t, arch::kEngines> busy{};
  std::array<int64_t, arch::kEngines> stall{};
};

using simulator::Probe;

/// Made anew for each launch. All that it is given must outlive it. If the trace makes no sense,
/// the core is broken, and the monitor falls silent.
class Monitor {
 public:
  /// Those to any core's own memories.
  using LocalAccesses = std::function<simulator::AddressSpace&(int core)>;

  Monitor(const arch::ChipSpec& chip, const simulator::Options& options, int core,
          simulator::AddressSpace& global_accesses, LocalAccesses local_accesses,
          const Probe& probe);
  ~Monitor();

  /// Call after the clock edge that ends the traced cycle, unless the core has faulted by then.
  /// Throws a `simulator::Fault` that has its site.
  void observe(const Trace& trace) {
    if (trace.decode || trace.execute || (trace.start | trace.retire) != 0 || owes_report_) {
      follow(trace);
    }
  }
  /// Call as soon as each of the core's write bursts is in memory, and before the next one is. A
  /// store is answered too late for its bytes to be looked at then.
  void count_stored(int64_t bytes);
  /// What the signal that `unit` sent in the cycle last observed carries for race detection.
  [[nodiscard]] simulator::SharedHistory sent_history(int unit) const;
  /// Call in the cycle that the core takes in a signal, after `observe`.
  void receive(const simulator::Signal& signal);

 private:
  class State;

  void follow(const Trace& trace);

  std::unique_ptr<State> state_;
  bool owes_report_ = false;
};

}  // namespace tilery::rtl
