// When the copies of a long kernel are measured, and when they replay what was measured.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "kernel/cycle.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/simulator/shortcuts.hpp"

namespace tilery::simulator {

/// One for all the chips. A copy's time depends on all the others, so they are measured together,
/// in a window in which no engine meets new code, and replayed together.
class SteadyState {
 public:
  enum Traffic : uint8_t {
    dram_read,
    dram_write,
    sram_read,
    sram_write,
    multicast,
    received,
    linked,
    forwarded,
    kinds
  };
  /// Bytes of each kind.
  using Traffics = std::array<double, kinds>;

  /// `booked` gives the launch's counters so far, without this one's.
  SteadyState(const arch::ChipSpec& chip, std::function<arch::Counters()> booked);

  /// For a command. Without `shortcuts` that ask for it, nothing is replayed.
  void restart(Shortcuts* shortcuts, int64_t simulated_chips);
  /// Every chip has made a mark.
  void begin_kernel(Cycle now);
  /// What the launch's replayed requests would have counted, in proportion to those `booked`.
  [[nodiscard]] arch::Counters replayed(const arch::Counters& booked) const;

  [[nodiscard]] bool is_on() const { return shortcuts_ != nullptr; }
  [[nodiscard]] bool is_replaying() const { return is_replaying_; }
  // Each of these two changes when measurements go stale.
  [[nodiscard]] int64_t kernel() const { return kernel_; }
  [[nodiscard]] int64_t regime() const { return regime_; }

  /// An engine has come to code that it has not run in this kernel.
  void on_new_code(Cycle now);
  /// A copy has no measurement to replay.
  void on_unmeasured(Cycle now);
  /// A copy starts, which is when windows and replays end.
  void on_copy(Cycle now);
  // For so many `bytes` of a tile, `each` of which makes that traffic.
  void count_booked(const Traffics& each, int64_t bytes);
  void count_replayed(const Traffics& each, int64_t bytes);

 private:
  void begin_window(Cycle now);
  // These take the launch's counters, with the time.
  void check_window(const arch::Counters& booked);
  void check_replay(const arch::Counters& booked);
  /// Given the counters of most of it.
  [[nodiscard]] bool is_window_full(const arch::Counters& part, Cycle now) const;

  const arch::ChipSpec& chip_;
  const double window_cycles_;  ///< of the shortest, as is the next
  const double window_bytes_;
  const std::function<arch::Counters()> booked_;
  Shortcuts* shortcuts_ = nullptr;
  int64_t chips_ = 0;

  int64_t kernel_ = 0;
  int64_t regime_ = 0;
  bool is_replaying_ = false;
  Cycle kernel_begin_ = 0;
  Cycle window_begin_ = 0;
  Cycle least_window_ = 0;  ///< after a replay that was cut short
  Cycle next_check_ = 0;
  Cycle replay_end_ = 0;
  double pace_in_window_ = 0;
  int64_t bytes_in_window_ = 0;
  int64_t copies_in_window_ = 0;
  std::optional<arch::Counters> first_check_;  ///< of this window, or replay

  // Of this kernel.
  arch::Counters at_begin_;
  Traffics booked_bytes_{};
  Traffics replayed_bytes_{};
  arch::Counters of_earlier_kernels_;
};

}  // namespace tilery::simulator
