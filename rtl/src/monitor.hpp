// Watches a core's trace pins. It raises the faults that hardware cannot find (races, overlapping
// operands, oversized instructions) and tells an observer what each instruction wrote. It never
// changes a value or a cycle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/core.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::rtl {

/// The `trace_*` pins of `tilery_core` in one cycle. The last three have a bit for each unit.
struct Trace {
  bool decode = false;
  int64_t offset = 0;
  uint64_t word = 0;
  int64_t value = 0;
  bool execute = false;
  uint32_t start = 0;
  uint32_t done = 0;
  uint32_t retire = 0;
};

/// Reads memory without taking time or being counted.
class Probe {
 public:
  /// `address` is in the scratchpad or the accumulators, as an instruction would give it.
  virtual void read_local(int64_t address, std::span<std::byte> bytes) const = 0;
  virtual void read_global(int64_t address, std::span<std::byte> bytes) const = 0;

 protected:
  ~Probe() = default;
};

/// Made anew for each launch.
class Monitor {
 public:
  Monitor(const arch::ChipSpec& chip, const simulator::Options& options, int core,
          simulator::AddressSpace& global_accesses, const Probe& probe);
  ~Monitor();

  /// Call after the clock edge that ends the traced cycle, unless the core has faulted by then.
  /// Throws a `simulator::Fault` that has its site.
  void observe(const Trace& trace);
  /// What the signal that `unit` sent in the cycle last observed carries for race detection.
  [[nodiscard]] simulator::SharedHistory sent_history(int unit) const;
  /// Call in the cycle that the core takes in a signal, after `observe`.
  void receive(const simulator::Signal& signal);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tilery::rtl
