#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "core/core.hpp"
#include "host/host_link.hpp"
#include "host/host_memory.hpp"
#include "interconnect/die.hpp"
#include "kernel/kernel.hpp"
#include "shortcuts/steady_state.hpp"
#include "tilery/arch/registers.hpp"
#include "values/launch_memo.hpp"

namespace tilery::simulator {

class Fabric;

/// Holds the registers, and runs the ring's commands one at a time. Each command starts the rest of
/// the chip afresh at time 0, so its cycles do not depend on what ran before. One stands for
/// those of all the chips, each of which hears a command over its own link to the host.
class CommandProcessor final : public Process, public Supervisor {
 public:
  CommandProcessor(const sc_core::sc_module_name& name, Kernel& kernel, const arch::ChipSpec& chip,
                   const HostMemory& host, const Options& options, Fabric& fabric,
                   ValueQueue& values);

  /// In the order of their numbers.
  void attach(Die& die);
  SteadyState& steady_state() { return steady_; }

  // These are safe outside the kernel's scope. `Register::reset` is for the caller to handle.
  [[nodiscard]] uint64_t read_register(uint32_t offset) const;
  void write_register(uint32_t offset, uint64_t value);
  [[nodiscard]] bool is_interrupting() const;
  [[nodiscard]] bool has_work() const;

  void reset();
  /// If it is between commands, turns to the next once the kernel runs.
  void resume();

 private:
  /// What to do on waking.
  enum class Step { turn, dispatch, copy, play, played, watch, settle, complete };
  struct Registers {
    uint64_t ring_base = 0;
    uint64_t ring_entries = 0;
    uint64_t doorbell = 0;
    uint64_t completed = 0;
    uint64_t interrupt_status = 0;
    uint64_t interrupt_enable = 0;
    uint64_t last_mark = 0;
    Fault fault;
  };

  /// A mark that only some of the chips have made.
  struct PartialMark {
    size_t chips = 0;
    arch::Counters counters;  ///< each one's own, as it made it
  };

  void on_rest() override;
  void on_fault(const Fault& fault) override;
  void on_mark(int64_t chip, int64_t slot) override;

  void act(Cycle now) override;
  void go(Step step, Cycle at);
  void turn();
  /// Those that the command names. Throws a fault if it is malformed.
  [[nodiscard]] std::vector<size_t> chips_of_command() const;
  /// Leaves in `active_` only the chips that stand for the others.
  void choose_stand_ins(Tracer* tracer);
  void dispatch(Cycle now);
  void copy();
  void launch(Cycle now);
  /// In place of `launch`, for as long as the memo's tape holds.
  void play(Cycle now);
  void finish_playing();
  /// False if the chip has no code.
  bool start_cores(size_t place, Cycle start);
  void settle(Cycle now);
  void complete();
  void publish_mark(int64_t slot, const arch::Counters& total);
  /// Stops the current command, if any, keeping what it has counted.
  void end_command();

  /// The range must lie on one of the first `chips`.
  void check_device_range(uint64_t address, uint64_t count, int64_t size, int64_t chips = 1) const;
  [[nodiscard]] arch::Counters counters() const;
  /// Of the current command on the active chips, but for what is replayed.
  [[nodiscard]] arch::Counters booked() const;
  /// The counters since power-on, given those.
  [[nodiscard]] arch::Counters totals(arch::Counters booked) const;
  void write_counters(uint64_t address, const arch::Counters& counters) const;
  [[nodiscard]] uint64_t read_window(uint32_t offset) const;

  const arch::ChipSpec& chip_;
  const HostMemory& host_;
  const Options& options_;
  Fabric& fabric_;
  LaunchMemo memo_;
  std::deque<Master> masters_;  ///< to each chip's memories
  std::vector<HostLink> host_links_;
  std::vector<Die*> dies_;
  std::vector<Core*> cores_;  ///< of them all

  Registers registers_;
  uint64_t watchdog_ = 0;
  Step step_ = Step::turn;
  arch::Command command_;
  std::vector<size_t> named_;   ///< the chips that run it
  std::vector<size_t> active_;  ///< the first of those, which are simulated
  std::map<std::pair<int64_t, int64_t>, int64_t> marks_made_;         ///< by chip and slot
  std::map<std::pair<int64_t, int64_t>, PartialMark> partial_marks_;  ///< by slot and occurrence
  Cycle launch_limit_ = 0;
  SteadyState steady_;
  arch::Counters earlier_;  ///< of the commands before the current one
};

}  // namespace tilery::simulator
