#include "memory/dram_channel.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/cycle.hpp"

namespace tilery::simulator {
namespace {

using Tick = DramChannel::Tick;

Tick to_ticks(const arch::ChipSpec::Dram& dram, double seconds) {
  return std::llround(seconds * DramChannel::ticks_per_second(dram));
}

int64_t group_count(const arch::ChipSpec::Dram& dram) {
  return std::min(dram.bank_groups, dram.banks);
}

int64_t queue_bursts(const arch::ChipSpec::Dram& dram, double seconds) {
  constexpr int64_t kMaxBursts = 4096;
  const Tick ticks = to_ticks(dram, seconds) + DramChannel::kBurstTicks / 2;
  return std::clamp<int64_t>(ticks / DramChannel::kBurstTicks, 1, kMaxBursts);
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
      read_recovery_(std::max<Tick>(to_ticks(dram, dram.read_recovery_time) - kBurstTicks, 0)),
      write_recovery_(read_latency_ + to_ticks(dram, dram.write_recovery_time)),
      conflict_slots_(slot_from(precharge_time_ + activate_time_ + read_latency_)),
      to_write_slots_(slot_from(to_ticks(dram, dram.turnaround_time))),
      to_read_slots_(std::max(to_write_slots_,
                              slot_from(to_ticks(dram, dram.write_to_read_time) + read_latency_))),
      group_mask_(group_count(dram) - 1),
      read_gap_(group_mask_ > 0 ? dram.group_read_gap : 1),
      write_gap_(group_mask_ > 0 ? dram.group_write_gap : 1),
      write_batch_(std::max<int64_t>(queue_bursts(dram, dram.write_queue_time) * 3 / 4, 1)),
      refresh_interval_(std::max<Tick>(to_ticks(dram, dram.refresh_interval), 1)),
      refresh_time_(
          to_ticks(dram, dram.refresh == "all-bank" ? dram.refresh_time : dram.bank_refresh_time)),
      refreshes_all_banks_(dram.refresh == "all-bank"),
      activates_(to_ticks(dram, dram.activate_gap), to_ticks(dram, dram.activate_window)),
      reads_(queue_bursts(dram, dram.read_queue_time)) {
  for (int64_t bank = 0; bank < dram.banks; ++bank) {
    Tick first = kNever;
    if (refreshes_all_banks_) first = refresh_interval_;
    if (dram.refresh == "per-bank") first = refresh_interval_ * (bank + 1) / dram.banks;
    fresh_banks_.push_back({.next_refresh = first});
  }
  restart();
}

void DramChannel::restart(const Gauge& gauge) {
  gauge_ = gauge;
  banks_ = fresh_banks_;
  groups_.assign(group_mask_ + 1, {});
  activates_.clear();
  reads_.clear();
  queue_.clear();
  queued_bursts_ = reads_end_ = writes_booked_ = writes_end_ = 0;
  last_queued_ = last_command_ = refresh_due_ = refresh_begin_ = 0;
  batches_gone_ = {};
  totals_ = {};
  pins_.clear();
}

DramChannel::Bank DramChannel::refreshed(const Bank& bank, Tick command) {
  const Tick due = command - (command - bank.next_refresh) % refresh_interval_;
  if (refreshes_all_banks_ && due > refresh_due_) {
    refresh_due_ = due;
    refresh_begin_ = std::max(due, last_command_);
    activates_.hold_until(refresh_begin_ + refresh_time_);
  }
  const Tick begin = std::max(due == refresh_due_ ? refresh_begin_ : due, bank.released);
  return {.released = begin + refresh_time_, .next_refresh = due + refresh_interval_};
}

Tick DramChannel::write(Tick arrival, Request request) {
  drain_if_idle(arrival);
  const Tick accepted = std::max(arrival, start_of(batches_gone_[1]));
  last_queued_ = std::max(last_queued_, accepted);
  totals_.write_bursts += request.bursts;
  totals_.stall += accepted - arrival;

  const auto same_row = std::find_if(queue_.rbegin(), queue_.rend(), [&](const Request& queued) {
    return queued.row == request.row;
  });
  if (same_row == queue_.rend()) {
    queue_.push_back(request);
  } else {
    same_row->bursts += request.bursts;
    ++totals_.row_hits;
  }
  queued_bursts_ += request.bursts;
  if (queued_bursts_ >= write_batch_) drain(last_queued_);
  return accepted;
}

Tick DramChannel::flush(Tick now) {
  drain_if_idle(now);
  while (!queue_.empty()) drain(std::max(now, last_queued_));
  return std::max(now, start_of(writes_end_));
}

void DramChannel::drain_if_idle(Tick now) {
  while (!queue_.empty()) {
    const Tick idle = std::max(last_queued_, start_of(pins_.end())) + kIdleBeforeDrain;
    if (idle > now) return;
    drain(idle);
  }
}

// A batch is one solid booking after everything else, with a turnaround at each end. A row whose
// bank would keep the pins waiting stays for the next batch, unless all would.
void DramChannel::drain(Tick now) {
  const bool has_reads = now < start_of(reads_end_);
  const bool follows_writes =
      !has_reads && writes_end_ > 0 && pins_.end() == writes_end_ + to_read_slots_;
  const int64_t patience = slot_from(now + precharge_time_ + activate_time_ + read_latency_);
  int64_t first = kNever;
  int64_t next = follows_writes ? writes_booked_ : pins_.end() + to_write_slots_;

  const auto try_row = [&](const Request& row, bool must) {
    Bank& bank = banks_[row.bank];
    Plan access = open_row(bank, row.row, now);
    access = refresh_first(bank, access, now, std::max(access.slot, next));
    const int64_t slot = std::max(access.slot, next);
    if (!must && slot > std::max(next, patience)) return false;
    first = std::min(first, slot);
    next = slot + row.bursts;
    int64_t& group = groups_[row.bank & group_mask_].for_writes;
    group = std::max({group, first, access.slot}) + row.bursts * write_gap_;
    const int64_t end = std::max(next, group - write_gap_ + 1);
    writes_end_ = std::max(writes_end_, end);
    commit(bank, access, now, end, write_recovery_);
    gauge_.record(Tracer::Path::dram_write, slot, next, row.bursts);
    queued_bursts_ -= row.bursts;
    return true;
  };
  size_t kept = 0;
  for (const Request& row : queue_) {
    if (!try_row(row, false)) queue_[kept++] = row;
  }
  if (kept == queue_.size()) try_row(queue_[--kept], true);
  queue_.resize(kept);
  writes_booked_ = next;
  end_batch(now, first, has_reads);
}

// Reads are booked long before they enter the controller's queue, so a batch cannot be put among
// them. It leaves its own queue as if it were: after its turn, and as long a turn of the reads.
void DramChannel::end_batch(Tick now, int64_t first, bool has_reads) {
  const int64_t from = std::max(pins_.end(), first - to_write_slots_);
  const int64_t until = writes_end_ + to_read_slots_;
  if (until > from) pins_.book(from, until - from);
  int64_t gone = writes_end_;
  if (has_reads) {
    const int64_t turns = until - from + writes_booked_ - first;
    gone = std::min(gone, std::max(batches_gone_[0], slot_from(now)) + turns);
  }
  batches_gone_ = {gone, batches_gone_[0]};
}

}  // namespace tilery::simulator
