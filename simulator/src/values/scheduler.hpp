#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "values/job.hpp"
#include "values/pending_accesses.hpp"

namespace tilery::simulator {

/// Runs jobs, on the caller's thread and perhaps a second, with the effect of running each as it
/// was added. Cores map round-robin to streams. A stream's jobs run in order, and one waits for
/// another stream's only where they may touch the same bytes. Either thread takes any stream.
///
/// All calls come from one thread, and throw what a job threw.
class Scheduler {
 public:
  explicit Scheduler(const arch::ChipSpec& chip) : chip_(chip) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { stop(); }

  /// With no jobs left. The second thread starts once there is enough for it to do.
  void begin(bool has_two_threads);
  /// Ends the second thread, and drops the jobs that have not begun.
  void stop();

  /// It cannot fault. It is copied, unless it `lasts` until it has run.
  void add(const Job& job, bool lasts);

  // Each runs jobs, or waits for them, until what it names is as all the jobs so far leave it.
  void finish();
  void finish_core(int core);
  void finish_writes(int64_t begin, int64_t end);

 private:
  static constexpr int kStreams = 4;
  static constexpr uint64_t kSlots = 512;
  static constexpr size_t kHostLine = 64;
  using Counts = std::array<uint64_t, kStreams>;  ///< of jobs, in each stream

  struct Slot {
    const Job* job = nullptr;
    Counts after{};  ///< that must be done first
  };
  struct Stream {
    // Only the caller's thread writes these.
    std::vector<Slot> slots;  ///< a ring
    std::vector<Job> copies;  ///< for those slots
    Counts after{};           ///< for its next job; its own count is that of all its jobs
    PendingAccesses reads, writes;
    alignas(kHostLine) std::atomic<uint64_t> added = 0;
    std::atomic<int64_t> added_cost = 0;
    // Only the thread that has taken it writes these.
    alignas(kHostLine) std::atomic<bool> is_taken = false;
    std::atomic<uint64_t> done = 0;
    std::atomic<int64_t> done_cost = 0;

    [[nodiscard]] int64_t backlog() const { return added_cost - done_cost; }
  };

  void order_after_others(const Job& job, int number);
  void share_out();
  [[nodiscard]] bool are_done(const Counts& counts) const;
  template <class Condition>
  void work_until(const Condition& condition);
  /// Runs some jobs of one stream, and notes which in `last`. False if no job was ready.
  bool take_turn(int& last);
  bool run_ready_jobs(Stream& stream);
  void serve();
  void announce();
  void await_news(uint64_t seen);

  const arch::ChipSpec& chip_;
  std::array<Stream, kStreams> streams_;
  int stream_mask_ = 0;  ///< one thread uses one stream
  bool may_hire_ = false;
  int last_stream_ = 0;
  int64_t unshared_cost_ = 0;
  std::thread helper_;

  alignas(kHostLine) std::atomic<uint64_t> news_ = 0;  ///< rises when a job may have become ready
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_failed_ = false;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::exception_ptr failure_;  ///< guarded by `mutex_`
};

}  // namespace tilery::simulator
