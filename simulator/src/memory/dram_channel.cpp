#include "memory/dram_channel.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/cycle.hpp"

namespace tilery::simulator {
namespace {

using Tick = DramChannel::Tick;

int64_t slot_from(Tick tick) {
  return (tick + DramChannel::kBurstTicks - 1) >> log2_floor(DramChannel::kBurstTicks);
}
Tick start_of(int64_t slot) { return slot * DramChannel::kBurstTicks; }

Tick to_ticks(const arch::ChipSpec::Dram& dram, double seconds) {
  return std::llround(seconds * DramChannel::ticks_per_second(dram));
}

}  // namespace

double DramChannel::ticks_per_second(const arch::ChipSpec::Dram& dram) {
  return dram.channel_bandwidth / static_cast<double>(dram.burst_size) * kBurstTicks;
}

DramChannel::DramChannel(const arch::ChipSpec::Dram& dram)
    : read_latency_(to_ticks(dram, dram.read_latency)),
      activate_time_(to_ticks(dram, dram.activate_time)),
      precharge_time_(to_ticks(dram, dram.precharge_time)),
      row_active_time_(to_ticks(dram, dram.row_active_time)),
      turnaround_slots_(slot_from(to_ticks(dram, dram.turnaround_time))),
      refresh_interval_(std::max<Tick>(to_ticks(dram, dram.refresh_interval), 1)),
      refresh_time_(to_ticks(dram, dram.refresh_time)),
      refreshes_all_banks_(dram.refresh == "all-bank"),
      bank_interleave_(dram.banks, dram.capacity / dram.channels / dram.row_size + 1) {
  for (int64_t bank = 0; bank < dram.banks; ++bank) {
    Tick first = kNever;
    if (refreshes_all_banks_) first = refresh_interval_;
    if (dram.refresh == "per-bank") first = refresh_interval_ * (bank + 1) / dram.banks;
    fresh_banks_.push_back({.next_refresh = first});
  }
  restart();
}

void DramChannel::restart() {
  banks_ = fresh_banks_;
  queue_.clear();
  queued_requests_ = 0;
  last_queued_ = last_command_ = refresh_due_ = refresh_begin_ = 0;
  batch_ends_ = {};
  totals_ = {};
  pins_.clear();
}

inline DramChannel::Plan DramChannel::open_row(Bank bank, int64_t row, Tick arrival) const {
  const bool hit = bank.row == row;
  if (!hit) {
    bank.activated = std::max(arrival, bank.released) + (bank.row == kClosed ? 0 : precharge_time_);
    bank.released = bank.activated + row_active_time_;
    bank.row = row;
  }
  return {bank, hit, slot_from(std::max(arrival, bank.activated + activate_time_) + read_latency_)};
}

// A refresh that falls due while the request queues for the pins comes first.
void DramChannel::refresh_first(const Bank& bank, Plan& plan, Tick arrival, int64_t slot) {
  const Tick command = start_of(slot) - read_latency_;
  if (command < bank.next_refresh) return;
  const Tick due = command - (command - bank.next_refresh) % refresh_interval_;
  if (refreshes_all_banks_ && due > refresh_due_) {
    refresh_due_ = due;
    refresh_begin_ = std::max(due, last_command_);
  }
  const Tick begin = std::max(due == refresh_due_ ? refresh_begin_ : due, bank.released);
  const Bank refreshed{.released = begin + refresh_time_, .next_refresh = due + refresh_interval_};
  plan = open_row(refreshed, plan.bank.row, arrival);
}

// A row may close `recovery` after its last burst is asked for.
inline void DramChannel::commit(Bank& bank, const Plan& plan, int64_t end_slot, Tick recovery,
                                int64_t requests) {
  const Tick command = start_of(end_slot) - read_latency_;
  last_command_ = std::max(last_command_, command);
  bank = plan.bank;
  bank.released = std::max(bank.released, command + recovery);
  totals_.row_misses += plan.hit ? 0 : 1;
  totals_.row_hits += plan.hit ? requests : requests - 1;
}

Tick DramChannel::read(Tick arrival, int64_t row, int64_t bursts) {
  drain_if_idle(arrival);
  Bank& bank = bank_of(row);
  Plan access = open_row(bank, row, arrival);
  if (start_of(std::max(access.slot, pins_.end())) >= bank.next_refresh) {
    refresh_first(bank, access, arrival, pins_.first_free(access.slot));
  }
  const int64_t end = pins_.book(access.slot, bursts);
  commit(bank, access, end, 0, 1);
  totals_.read_bursts += bursts;
  totals_.stall += start_of(end - bursts - slot_from(arrival + read_latency_));
  return start_of(end);
}

Tick DramChannel::write(Tick arrival, int64_t row, int64_t bursts) {
  drain_if_idle(arrival);
  const Tick accepted = std::max(arrival, start_of(batch_ends_[1]));
  last_queued_ = std::max(last_queued_, accepted);
  totals_.write_bursts += bursts;
  totals_.stall += accepted - arrival;

  const auto same_row = std::find_if(queue_.rbegin(), queue_.rend(),
                                     [&](const QueuedRow& queued) { return queued.row == row; });
  if (same_row == queue_.rend()) {
    queue_.push_back({row, bursts, 1});
  } else {
    same_row->bursts += bursts;
    ++same_row->requests;
  }
  if (++queued_requests_ >= kWriteBatch) drain(last_queued_);
  return accepted;
}

Tick DramChannel::flush(Tick now) {
  drain_if_idle(now);
  while (!queue_.empty()) drain(std::max(now, last_queued_));
  return std::max(now, start_of(batch_ends_[0]));
}

inline void DramChannel::drain_if_idle(Tick now) {
  while (!queue_.empty()) {
    const Tick idle = std::max(last_queued_, start_of(pins_.end())) + kIdleBeforeDrain;
    if (idle > now) return;
    drain(idle);
  }
}

// A batch is one solid booking after everything else, with a turnaround at each end. A row whose
// bank would keep the pins waiting stays for the next batch, unless all would.
void DramChannel::drain(Tick now) {
  const int64_t booked = pins_.end();
  const bool after_writes = booked == batch_ends_[0] + turnaround_slots_ && batch_ends_[0] > 0;
  const int64_t earliest = after_writes ? batch_ends_[0] : booked + turnaround_slots_;
  const int64_t patience = slot_from(now + precharge_time_ + activate_time_ + read_latency_);
  int64_t first = kNever;
  int64_t next = earliest;

  const auto try_row = [&](const QueuedRow& queued, bool must) {
    Bank& bank = bank_of(queued.row);
    Plan access = open_row(bank, queued.row, now);
    refresh_first(bank, access, now, std::max(access.slot, next));
    access.slot = std::max(access.slot, next);
    if (!must && access.slot > std::max(next, patience)) return false;
    first = std::min(first, access.slot);
    next = access.slot + queued.bursts;
    commit(bank, access, next, read_latency_, queued.requests);
    queued_requests_ -= queued.requests;
    return true;
  };
  size_t kept = 0;
  for (const QueuedRow& queued : queue_) {
    if (!try_row(queued, false)) queue_[kept++] = queued;
  }
  if (kept == queue_.size()) try_row(queue_[--kept], true);
  queue_.resize(kept);

  const int64_t from = std::max(booked, first - turnaround_slots_);
  pins_.book(from, next + turnaround_slots_ - from);
  batch_ends_ = {next, batch_ends_[0]};
}

}  // namespace tilery::simulator
