#include "shortcuts/steady_state.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tilery/arch/invariant.hpp"

namespace tilery::simulator {
namespace {

using arch::Counter;
using enum SteadyState::Traffic;

// The shortest window spans some of DRAM's refreshes, fills each core's slots twice, and has enough
// requests to average over.
constexpr double kWindowRefreshes = 3;
constexpr double kMinWindowCycles = 8000;
constexpr int64_t kWindowFills = 2;
constexpr int64_t kMinWindowRequests = 8192;
// It is so many times as long where copies are always under way, as they then set the time.
constexpr double kBusyWindows = 16;
// DRAM sets the time if it is so busy, or half as busy under busy copies. No window stands for
// that: streams drift into and out of each other's banks, which moves their rate by a few per cent.
constexpr double kBusyDram = 0.5;
constexpr double kBusyCopies = 0.6;
// Unless the links are as good as full.
constexpr double kFullLinks = 0.9;
// Replaying shorter copies would save the host nothing.
constexpr int64_t kMinRequestsPerCopy = 16;
// A replay lasts at most so many times as long as the kernel has so far.
constexpr Cycle kReplayGrowth = 4;
constexpr double kMaxLead = 1.005;

constexpr uint32_t any_of(auto... each) { return ((1U << each) | ...); }
constexpr uint32_t kDram = any_of(dram_read, dram_write);
constexpr uint32_t kSram = any_of(sram_read, sram_write);
constexpr uint32_t kAny = kDram | kSram | any_of(multicast, received);

/// The counters that requests add to, each with the traffic that it follows.
constexpr auto kFollowers = std::to_array<std::pair<Counter, uint32_t>>({
    {Counter::scratchpad_busy, kAny},
    {Counter::scratchpad_stall, kAny},
    {Counter::network_in_busy, any_of(dram_read, sram_read, received)},
    {Counter::network_out_busy, any_of(dram_write, sram_write, multicast)},
    {Counter::network_stall, kAny},
    {Counter::network_hop_bytes, kAny},
    {Counter::shared_sram_busy, kSram},
    {Counter::shared_sram_stall, kSram},
    {Counter::dram_busy, kDram},
    {Counter::dram_stall, kDram},
    {Counter::dram_read_bytes, any_of(dram_read)},
    {Counter::dram_write_bytes, any_of(dram_write)},
    {Counter::dram_row_hits, kDram},
    {Counter::dram_row_misses, kDram},
    {Counter::link_busy, any_of(linked)},
    {Counter::link_stall, any_of(linked)},
});
/// Those that are the bytes of some traffic.
constexpr auto kByteCounts = std::to_array<std::pair<Counter, uint32_t>>({
    {Counter::scratchpad_bytes, any_of(received)},
    {Counter::network_bytes, kDram | kSram | any_of(received)},
    {Counter::shared_sram_bytes, kSram},
    {Counter::link_bytes, any_of(linked)},
    {Counter::link_forwarded_bytes, any_of(forwarded)},
});

double arithmetic_pace(const arch::Counters& part) {
  return static_cast<double>(std::max(part[Counter::matrix_busy], part[Counter::vector_busy])) /
         static_cast<double>(part[Counter::cycles]);
}

double sum_of(const SteadyState::Traffics& bytes, uint32_t chosen) {
  double sum = 0;
  for (size_t kind = 0; kind < bytes.size(); ++kind)
    sum += (chosen >> kind & 1) != 0 ? bytes[kind] : 0;
  return sum;
}

void add_traffic(SteadyState::Traffics& sums, const SteadyState::Traffics& each, int64_t bytes) {
  for (size_t kind = 0; kind < sums.size(); ++kind)
    sums[kind] += each[kind] * static_cast<double>(bytes);
}

}  // namespace

SteadyState::SteadyState(const arch::ChipSpec& chip, std::function<arch::Counters()> booked)
    : chip_(chip),
      window_cycles_(
          std::max(kMinWindowCycles, kWindowRefreshes * chip.dram.refresh_interval * chip.clock)),
      window_bytes_(
          static_cast<double>(chip.network.request_size *
                              std::max(kMinWindowRequests, kWindowFills * chip.core.count *
                                                               chip.core.requests_in_flight))),
      booked_(std::move(booked)) {}

void SteadyState::restart(Shortcuts* shortcuts, int64_t simulated_chips) {
  chips_ = simulated_chips;
  shortcuts_ = shortcuts != nullptr && shortcuts->replays ? shortcuts : nullptr;
  of_earlier_kernels_ = at_begin_ = {};
  booked_bytes_ = replayed_bytes_ = {};
  kernel_begin_ = least_window_ = 0;
  begin_window(0);
}

void SteadyState::begin_kernel(Cycle now) {
  if (!is_on()) return;
  const arch::Counters booked = booked_();
  of_earlier_kernels_ = replayed(booked);
  at_begin_ = booked;
  booked_bytes_ = replayed_bytes_ = {};
  kernel_begin_ = now;
  least_window_ = 0;
  ++kernel_;
  begin_window(now);
}

arch::Counters SteadyState::replayed(const arch::Counters& booked) const {
  arch::Counters counters = of_earlier_kernels_;
  for (const auto& [counter, traffics] : kByteCounts) {
    counters[counter] += std::llround(sum_of(replayed_bytes_, traffics));
  }
  for (const auto& [counter, traffics] : kFollowers) {
    const double measured = sum_of(booked_bytes_, traffics);
    const double replayed = sum_of(replayed_bytes_, traffics);
    if (measured == 0) continue;
    counters[counter] += std::llround(static_cast<double>(booked[counter] - at_begin_[counter]) *
                                      replayed / measured);
  }
  return counters;
}

void SteadyState::begin_window(Cycle now) {
  is_replaying_ = false;
  window_begin_ = now;
  next_check_ = now + whole(window_cycles_ / 4);
  first_check_.reset();
  bytes_in_window_ = copies_in_window_ = 0;
}

void SteadyState::on_new_code(Cycle now) {
  ++regime_;
  begin_window(now);
}

void SteadyState::on_unmeasured(Cycle now) { begin_window(now); }

// The error grows with the share of the time that copies take, and falls with the window's root.
bool SteadyState::is_window_full(const arch::Counters& part, Cycle now) const {
  const auto share = [&](int64_t busy, int64_t units) {
    return static_cast<double>(busy) /
           static_cast<double>(chips_ * std::max<int64_t>(units, 1) * part[Counter::cycles]);
  };
  const double copying =
      share(std::max(part[Counter::load_busy], part[Counter::store_busy]), chip_.core.count);
  if (share(part[Counter::dram_busy], chip_.dram.channels) >
          kBusyDram / (copying > kBusyCopies ? 2 : 1) &&
      share(part[Counter::link_busy], chip_.links.count) < kFullLinks)
    return false;
  const double times = std::max(kBusyWindows * copying * copying, 1.0);
  return now - window_begin_ >= least_window_ &&
         static_cast<double>(now - window_begin_) >= times * window_cycles_ &&
         static_cast<double>(bytes_in_window_) >=
             times * window_bytes_ * static_cast<double>(chips_);
}

void SteadyState::on_copy(Cycle now) {
  ++copies_in_window_;
  if (now < next_check_) return;
  arch::Counters booked = booked_();
  booked[Counter::cycles] = now;
  is_replaying_ ? check_replay(booked) : check_window(booked);
}

void SteadyState::check_window(const arch::Counters& booked) {
  const Cycle now = booked[Counter::cycles];
  next_check_ = now + std::max(whole(window_cycles_ / 2), (now - window_begin_) / 8);
  if (!first_check_) {
    first_check_ = booked;
    return;
  }
  const arch::Counters part = booked - *first_check_;
  if (bytes_in_window_ < copies_in_window_ * kMinRequestsPerCopy * chip_.network.request_size ||
      !is_window_full(part, now)) {
    return;
  }
  is_replaying_ = true;
  pace_in_window_ = arithmetic_pace(part);
  first_check_ = booked;
  next_check_ = now + (now - window_begin_) / 2;
  replay_end_ = now + kReplayGrowth * (now - kernel_begin_);
}

// Mean times leave out the waits that their variation causes. Where those matter, a replay runs
// ahead of the window, and is cut short.
void SteadyState::check_replay(const arch::Counters& booked) {
  const Cycle now = booked[Counter::cycles];
  const arch::Counters part = booked - present(first_check_);
  const bool is_ahead = arithmetic_pace(part) > kMaxLead * pace_in_window_;
  if (is_ahead) least_window_ = 2 * (now - window_begin_);
  if (is_ahead || now >= replay_end_) return begin_window(now);
  next_check_ = std::min(now + part[Counter::cycles], replay_end_);
}

void SteadyState::count_booked(const Traffics& each, int64_t bytes) {
  bytes_in_window_ += bytes;
  add_traffic(booked_bytes_, each, bytes);
}

void SteadyState::count_replayed(const Traffics& each, int64_t bytes) {
  shortcuts_->has_replayed = true;
  add_traffic(replayed_bytes_, each, bytes);
}

}  // namespace tilery::simulator
