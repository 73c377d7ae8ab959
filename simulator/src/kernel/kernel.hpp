// One chip's own instance of the SystemC kernel, and the base of the modules that act in it.
#pragma once

#include <cstring>
#include <exception>
#include <systemc>
#include <utility>

#include "kernel/cycle.hpp"
#include "kernel/pacer.hpp"

namespace tilery::simulator {

class Kernel {
 public:
  /// SystemC leaves the order of simultaneous events open. Each process therefore has a tick of its
  /// own within the cycle: core `n` has tick `n`, or the event queue of all cores has tick 0, and
  /// the command processor has the last.
  static constexpr uint64_t kTicksPerCycle = 2048;

  /// Makes a kernel the current one and keeps all other threads out of SystemC. Needed to build,
  /// run, notify or destroy modules.
  class Scope {
   public:
    explicit Scope(Kernel& kernel);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    sc_core::sc_simcontext* outer_current_;
    sc_core::sc_simcontext* outer_default_;
  };

  Kernel();
  ~Kernel();
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  /// Runs until `pause`, or for a slice of host time. Rethrows what a process threw.
  void run();
  void pause();
  Pacer& pacer() { return pacer_; }

  /// Counts host time, and pauses if the slice is over.
  void spend(int64_t nanoseconds) {
    pacer_.spend(nanoseconds);
    if (pacer_.slice_is_over()) pause();
  }

  [[nodiscard]] Cycle since_power_on() const { return origin_ + now_; }
  [[nodiscard]] Cycle now() const { return now_; }
  /// Makes this cycle number 0.
  void restart_time() { origin_ += std::exchange(now_, 0); }

  /// Lets the process that has the first tick of each cycle call `run_ahead_to` until it returns.
  void look_ahead();
  /// Moves `now` on without SystemC. False if another process or the host must have a turn first.
  [[nodiscard]] bool run_ahead_to(Cycle cycle) {
    if (cycle > horizon_) return false;
    now_ = cycle;
    return true;
  }

  /// Conversions for the delay that TLM annotates a transaction with.
  [[nodiscard]] Cycle after(const sc_core::sc_time& delay) const {
    return now() + static_cast<Cycle>(delay.value() / kTicksPerCycle);
  }
  [[nodiscard]] sc_core::sc_time until(Cycle cycle) const {
    // The same as `sc_time::from_value`, which is a library call, twice for each request.
    const uint64_t ticks = static_cast<uint64_t>(cycle - now()) * kTicksPerCycle;
    sc_core::sc_time delay;
    static_assert(sizeof delay == sizeof ticks);
    std::memcpy(static_cast<void*>(&delay), &ticks, sizeof ticks);
    return delay;
  }

 private:
  friend class Process;
  [[nodiscard]] Cycle cycle_of(uint64_t tick) const {
    return static_cast<Cycle>(tick / kTicksPerCycle) - origin_;
  }

  sc_core::sc_simcontext* context_ = nullptr;
  const sc_core::sc_time* stamp_ = nullptr;
  Cycle origin_ = 0;
  Cycle now_ = 0;
  Cycle horizon_ = 0;  ///< the cycle of the next event that SystemC holds
  Pacer pacer_;
  std::exception_ptr failure_;
};

/// A module with one `SC_METHOD`, which runs in the cycles it is woken for.
class Process : public sc_core::sc_module {
 protected:
  Process(const sc_core::sc_module_name& name, Kernel& kernel, uint64_t tick);

  virtual void act(Cycle now) = 0;
  /// Only the earliest pending request counts. This process's tick of `cycle` must not have passed.
  void wake_at(Cycle cycle);
  /// From `act`: acts next on `event`, which must come within this tick and cannot be cancelled.
  void wake_on(const sc_core::sc_event& event) { next_trigger(event); }
  void cancel_wake() { wake_.cancel(); }

  Kernel& kernel_;

 private:
  using SC_CURRENT_USER_MODULE = Process;
  void on_wake();

  uint64_t tick_;
  sc_core::sc_event wake_;
};

}  // namespace tilery::simulator
