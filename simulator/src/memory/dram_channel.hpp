#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "memory/calendar.hpp"
#include "memory/interleave.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::simulator {

/// One channel and its controller. Reads take the first free time on the pins once their bank is
/// ready. Writes are acknowledged on entering a queue, which drains in batches to save turnarounds.
class DramChannel {
 public:
  /// The channel's own time: the pins move a burst in each slot of `kBurstTicks`.
  using Tick = int64_t;
  static constexpr Tick kBurstTicks = 256;
  static double ticks_per_second(const arch::ChipSpec::Dram& dram);

  struct Totals {
    int64_t read_bursts = 0;
    int64_t write_bursts = 0;
    int64_t row_hits = 0;
    int64_t row_misses = 0;
    Tick stall = 0;
  };

  explicit DramChannel(const arch::ChipSpec::Dram& dram);

  /// Back to time 0, with every row closed and the refresh timer restarted.
  void restart();
  /// `row` counts through the whole channel. Returns when the last burst has crossed the pins.
  Tick read(Tick arrival, int64_t row, int64_t bursts);
  /// Returns when the write is acknowledged.
  Tick write(Tick arrival, int64_t row, int64_t bursts);
  /// Drains every queued write, and returns when the last is done.
  Tick flush(Tick now);

  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  static constexpr int64_t kClosed = -1;
  static constexpr int64_t kWriteBatch = 16;  ///< requests; the queue holds two batches
  static constexpr Tick kIdleBeforeDrain = 64 * kBurstTicks;

  struct Bank {
    int64_t row = kClosed;
    Tick activated = 0;
    Tick released = 0;  ///< the earliest it may close its row, or open one if none is
    Tick next_refresh = 0;
  };
  /// A bank as it would be with a row open, and the slot in which that row's data could start.
  struct Plan {
    Bank bank;
    bool hit;
    int64_t slot;
  };
  struct QueuedRow {
    int64_t row;
    int64_t bursts;
    int64_t requests;
  };

  Bank& bank_of(int64_t row) { return banks_[bank_interleave_.place(row).way]; }
  [[nodiscard]] Plan open_row(Bank bank, int64_t row, Tick arrival) const;
  void refresh_first(const Bank& bank, Plan& plan, Tick arrival, int64_t slot);
  void commit(Bank& bank, const Plan& plan, int64_t end_slot, Tick recovery, int64_t requests);
  void drain_if_idle(Tick now);
  void drain(Tick now);

  Tick read_latency_;
  Tick activate_time_;
  Tick precharge_time_;
  Tick row_active_time_;
  int64_t turnaround_slots_;
  Tick refresh_interval_;
  Tick refresh_time_;
  bool refreshes_all_banks_;
  Interleave bank_interleave_;
  std::vector<Bank> fresh_banks_;

  std::vector<Bank> banks_;
  std::vector<QueuedRow> queue_;
  int64_t queued_requests_ = 0;
  Tick last_queued_ = 0;
  std::array<int64_t, 2> batch_ends_{};  ///< slots; of the latest batch, and of the one before
  Tick last_command_ = 0;   ///< when the bursts booked so far will all have been asked for
  Tick refresh_due_ = 0;    ///< of the latest refresh of all banks
  Tick refresh_begin_ = 0;  ///< later than that, if a request was under way
  Totals totals_;
  Calendar pins_;
};

}  // namespace tilery::simulator
