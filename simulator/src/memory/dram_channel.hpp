#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "kernel/calendar.hpp"
#include "kernel/gauge.hpp"
#include "memory/dram_limits.hpp"
#include "memory/interleave.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::simulator {

/// One channel and its controller. Reads take the first free time on the pins once they are in its
/// queue, and their bank and its group are ready. Writes are acknowledged on entering a queue,
/// which drains in batches to save turnarounds.
class DramChannel {
 public:
  /// The channel's own time: the pins move a burst in each slot of `kBurstTicks`.
  using Tick = int64_t;
  static constexpr Tick kBurstTicks = 256;
  static double ticks_per_second(const arch::ChipSpec::Dram& dram);

  struct Totals {
    int64_t read_bursts = 0;
    int64_t write_bursts = 0;
    int64_t row_hits = 0;  ///< a queued write is neither this nor a miss until it is drained
    int64_t row_misses = 0;
    Tick stall = 0;
  };

  struct Request {
    int64_t bank;
    int64_t row;  ///< counts through the whole channel
    int64_t bursts;
  };

  explicit DramChannel(const arch::ChipSpec::Dram& dram);

  /// Back to time 0, with every row closed and the refresh timer restarted. `gauge` is given
  /// slots and bursts.
  void restart(const Gauge& gauge = {});
  /// Returns when the last burst has crossed the pins.
  Tick read(Tick arrival, Request request);
  /// Returns when the write is acknowledged.
  Tick write(Tick arrival, Request request);
  /// Drains every queued write, and returns when the last is done.
  Tick flush(Tick now);

  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  static constexpr int64_t kClosed = -1;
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
  /// The slots from which a bank group's own data path is free.
  struct Group {
    int64_t for_reads = 0;
    int64_t for_writes = 0;
  };

  static int64_t slot_from(Tick tick) {
    return (tick + kBurstTicks - 1) >> log2_floor(kBurstTicks);
  }
  static Tick start_of(int64_t slot) { return slot * kBurstTicks; }

  [[nodiscard]] Plan open_row(Bank bank, int64_t row, Tick arrival) const;
  /// The bank as it is after the latest refresh that is due before `command`.
  Bank refreshed(const Bank& bank, Tick command);
  Plan refresh_first(const Bank& bank, const Plan& plan, Tick arrival, int64_t slot);
  void commit(Bank& bank, const Plan& plan, Tick arrival, int64_t end_slot, Tick recovery);
  void drain_if_idle(Tick now);
  void drain(Tick now);
  void end_batch(Tick now, int64_t first, bool has_reads);

  Tick read_latency_;
  Tick activate_time_;
  Tick precharge_time_;
  Tick row_active_time_;
  Tick read_recovery_;  ///< from the end of a row's last command until it may close
  Tick write_recovery_;
  int64_t conflict_slots_;  ///< from a read's arrival to its data, if an idle row is in its way
  int64_t to_write_slots_;  ///< that the pins idle
  int64_t to_read_slots_;
  int64_t group_mask_;
  int64_t read_gap_;  ///< in slots, between the bursts of one bank group
  int64_t write_gap_;
  int64_t write_batch_;  ///< bursts; the queue holds two batches
  Tick refresh_interval_;
  Tick refresh_time_;
  bool refreshes_all_banks_;
  std::vector<Bank> fresh_banks_;

  std::vector<Bank> banks_;
  std::vector<Group> groups_;
  ActivateLimit activates_;
  ReadQueue reads_;
  int64_t reads_end_ = 0;       ///< the slot in which those booked so far will all be done
  std::vector<Request> queue_;  ///< of writes, merged by row
  int64_t queued_bursts_ = 0;
  Tick last_queued_ = 0;
  int64_t writes_booked_ = 0;  ///< the slot up to which they fill the pins
  int64_t writes_end_ = 0;     ///< later than that, if a bank group holds the last ones up
  std::array<int64_t, 2> batches_gone_{};  ///< the slots in which the last two leave the queue
  Tick last_command_ = 0;   ///< when the bursts booked so far will all have been asked for
  Tick refresh_due_ = 0;    ///< of the latest refresh of all banks
  Tick refresh_begin_ = 0;  ///< later than that, if a request was under way
  Totals totals_;
  Gauge gauge_;
  Calendar pins_;
};

[[gnu::always_inline]] inline DramChannel::Plan DramChannel::open_row(Bank bank, int64_t row,
                                                                      Tick arrival) const {
  const bool hit = bank.row == row;
  if (!hit) {
    bank.activated = std::max({arrival, bank.released, activates_.ready()}) +
                     (bank.row == kClosed ? 0 : precharge_time_);
    bank.released = bank.activated + row_active_time_;
    bank.row = row;
  }
  return {bank, hit, slot_from(std::max(arrival, bank.activated + activate_time_) + read_latency_)};
}

// A refresh that falls due while the request queues for the pins comes first.
[[gnu::always_inline]] inline DramChannel::Plan DramChannel::refresh_first(const Bank& bank,
                                                                           const Plan& plan,
                                                                           Tick arrival,
                                                                           int64_t slot) {
  const Tick command = start_of(slot) - read_latency_;
  if (command < bank.next_refresh) return plan;
  return open_row(refreshed(bank, command), plan.bank.row, arrival);
}

// A request takes its turn to open a row on arrival, so one that waits for its bank holds up no
// other bank.
[[gnu::always_inline]] inline void DramChannel::commit(Bank& bank, const Plan& plan, Tick arrival,
                                                       int64_t end_slot, Tick recovery) {
  const Tick command = start_of(end_slot) - read_latency_;
  last_command_ = std::max(last_command_, command);
  bank = plan.bank;
  bank.released = std::max(plan.bank.released, command + recovery);
  totals_.row_hits += plan.hit ? 1 : 0;
  if (plan.hit) return;
  ++totals_.row_misses;
  activates_.take(arrival);
}

[[gnu::always_inline]] inline DramChannel::Tick DramChannel::read(Tick arrival, Request request) {
  if (!queue_.empty()) drain_if_idle(arrival);
  const Tick admitted = std::max(arrival, start_of(reads_.room()) - read_latency_);
  Bank& bank = banks_[request.bank];
  int64_t& group = groups_[request.bank & group_mask_].for_reads;
  Plan access = open_row(bank, request.row, admitted);
  if (start_of(std::max({access.slot, group, pins_.end()})) >= bank.next_refresh) {
    access = refresh_first(bank, access, admitted, pins_.first_free(std::max(access.slot, group)));
  }
  const int64_t slot = std::max(access.slot, group);
  if (group_mask_ > 0) {
    // The group's other banks go first while this one is busy.
    group = std::max(group, std::min(slot, slot_from(admitted) + conflict_slots_)) +
            request.bursts * read_gap_;
  }

  gauge_.record_booking(Tracer::Path::dram_read, pins_, slot, request.bursts, request.bursts);
  const int64_t booked = pins_.book(slot, request.bursts);
  const int64_t end = std::max(booked, slot + (request.bursts - 1) * read_gap_ + 1);
  reads_.add(end - request.bursts, request.bursts);
  reads_end_ = std::max(reads_end_, end);
  commit(bank, access, admitted, end, read_recovery_);
  totals_.read_bursts += request.bursts;
  totals_.stall += start_of(end - request.bursts - slot_from(arrival + read_latency_));
  return start_of(end);
}

}  // namespace tilery::simulator
