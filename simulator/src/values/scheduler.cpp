#include "values/scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

namespace tilery::simulator {
namespace {

// In nanoseconds of jobs' costs.
/// Long enough to be worth waking a thread for, and to have the host's caches to itself a while.
constexpr int64_t kBatchCost = 500'000;
/// A thread chooses its stream again after this, so that the streams end together.
constexpr int64_t kTurnCost = 200'000;
/// Beyond this the caller's thread joins in. It lets one core's jobs run well ahead of another's.
constexpr int64_t kMaxBacklog = 4'000'000;

/// Most waits for the other thread's job are shorter than the time it takes to wake a sleeper.
constexpr std::chrono::microseconds kBriefWait{50};

}  // namespace

void Scheduler::begin(bool has_two_threads) {
  may_hire_ = has_two_threads;
  stream_mask_ = has_two_threads ? kStreams - 1 : 0;
  last_stream_ = 0;
  unshared_cost_ = 0;
}

void Scheduler::stop() {
  if (helper_.joinable()) {
    is_stopping_ = true;
    announce();
    helper_.join();
    is_stopping_ = false;
  }
  for (Stream& stream : streams_) {
    stream.done = stream.added.load();
    stream.done_cost = stream.added_cost.load();
  }
  has_failed_ = false;
  failure_ = nullptr;
}

void Scheduler::add(const Job& job, bool lasts) {
  const int number = job.core & stream_mask_;
  Stream& stream = streams_[number];
  const uint64_t count = stream.after[number];
  if (stream.slots.empty()) stream.slots.resize(kSlots);
  if (count - stream.done == kSlots) {
    work_until([&] { return count - stream.done <= kSlots / 2; });
  }
  Slot& slot = stream.slots[count % kSlots];
  slot.job = &job;
  if (!lasts) {
    if (stream.copies.empty()) stream.copies.resize(kSlots);
    slot.job = &(stream.copies[count % kSlots] = job);
  }
  order_after_others(job, number);
  slot.after = stream.after;
  streams_[job.peer & stream_mask_].after[number] = stream.after[number] = count + 1;
  stream.added_cost.store(stream.added_cost + job.cost, std::memory_order_relaxed);
  stream.added.store(count + 1, std::memory_order_release);
  unshared_cost_ += job.cost;
  if (unshared_cost_ >= kBatchCost) share_out();
}

void Scheduler::order_after_others(const Job& job, int number) {
  Stream& stream = streams_[number];
  const Counts& peers = streams_[job.peer & stream_mask_].after;
  for (int i = 0; i <= stream_mask_; ++i) stream.after[i] = std::max(stream.after[i], peers[i]);
  if (job.begin >= job.end) return;

  const bool writes = std::get<Transfer>(job.work).kind != Transfer::Kind::load;
  for (int i = 0; i <= stream_mask_; ++i) {
    if (i == number) continue;
    const Stream& other = streams_[i];
    stream.after[i] = std::max({stream.after[i], other.writes.last_job(job.begin, job.end),
                                writes ? other.reads.last_job(job.begin, job.end) : 0});
  }
  if (!writes && stream_mask_ == 0) return;
  (writes ? stream.writes : stream.reads)
      .add(job.begin, job.end, stream.after[number] + 1, stream.done);
}

void Scheduler::share_out() {
  unshared_cost_ = 0;
  if (may_hire_) {
    may_hire_ = false;
    try {
      helper_ = std::thread(&Scheduler::serve, this);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): one thread will do
    }
  }
  if (!helper_.joinable()) return finish();
  announce();
  work_until([this] {
    int64_t backlog = 0;
    for (const Stream& stream : streams_) backlog += stream.backlog();
    return backlog <= kMaxBacklog;
  });
}

void Scheduler::finish() {
  Counts all{};
  for (int i = 0; i < kStreams; ++i) all[i] = streams_[i].after[i];
  work_until([&] { return are_done(all); });
}

void Scheduler::finish_core(int core) {
  work_until([&] { return are_done(streams_[core & stream_mask_].after); });
}

void Scheduler::finish_writes(int64_t begin, int64_t end) {
  Counts last{};
  for (int i = 0; i <= stream_mask_; ++i) last[i] = streams_[i].writes.last_job(begin, end);
  work_until([&] { return are_done(last); });
}

bool Scheduler::are_done(const Counts& counts) const {
  for (int i = 0; i < kStreams; ++i) {
    if (streams_[i].done < counts[i]) return false;
  }
  return true;
}

template <class Condition>
void Scheduler::work_until(const Condition& condition) {
  if (!condition()) announce();  // the other thread may not have heard of the latest jobs
  for (uint64_t seen = news_; !condition(); seen = news_) {
    if (!take_turn(last_stream_)) await_news(seen);
  }
  if (!has_failed_) return;
  const std::lock_guard lock(mutex_);
  std::rethrow_exception(failure_);
}

bool Scheduler::take_turn(int& last) {
  // The one that is furthest behind, though the last has its data in this processor's cache.
  std::array<int64_t, kStreams> claims{};
  for (int i = 0; i <= stream_mask_; ++i) {
    if (streams_[i].done == streams_[i].added) continue;
    claims[i] = 1 + std::max<int64_t>(streams_[i].backlog(), 0) + (i == last ? kTurnCost : 0);
  }
  for (;;) {
    const auto best = std::ranges::max_element(claims);
    if (std::exchange(*best, 0) == 0) return false;
    const auto number = static_cast<int>(best - claims.begin());
    if (streams_[number].is_taken.exchange(true)) continue;
    const bool has_run = run_ready_jobs(streams_[number]);
    streams_[number].is_taken = false;
    if (!has_run) continue;
    last = number;
    announce();
    return true;
  }
}

bool Scheduler::run_ready_jobs(Stream& stream) {
  const uint64_t first = stream.done;
  const int64_t first_cost = stream.done_cost;
  uint64_t next = first;
  for (int64_t cost = 0; cost < kTurnCost && next < stream.added;) {
    const Slot& slot = stream.slots[next % kSlots];
    if (!are_done(slot.after)) break;
    try {
      static_cast<void>(slot.job->run(chip_));
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
      has_failed_ = true;
    }
    const bool frees_others = slot.job->begin < slot.job->end || slot.job->peer != slot.job->core;
    cost += slot.job->cost;
    stream.done_cost.store(first_cost + cost, std::memory_order_relaxed);
    stream.done.store(++next, std::memory_order_release);
    if (frees_others && stream_mask_ != 0) announce();
  }
  return next != first;
}

void Scheduler::serve() {
  int last = stream_mask_;
  for (uint64_t seen = news_; !is_stopping_; seen = news_) {
    if (!take_turn(last)) await_news(seen);
  }
}

void Scheduler::announce() {
  ++news_;
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  has_news_.notify_all();
}

void Scheduler::await_news(uint64_t seen) {
  const auto has_come = [&] { return news_ != seen; };
  const auto is_busy = [](const Stream& stream) { return stream.is_taken.load(); };
  const auto end = std::chrono::steady_clock::now() + kBriefWait;
  while (std::ranges::any_of(streams_, is_busy) && std::chrono::steady_clock::now() < end) {
    if (has_come()) return;
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  has_news_.wait(lock, has_come);
  --sleepers_;
}

}  // namespace tilery::simulator
