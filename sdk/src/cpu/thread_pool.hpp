#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/progress_poll.hpp"

namespace tilery::cpu {

/// The threads of one run: the caller's, and helpers that start when there is first work for them.
class ThreadPool {
 public:
  /// Gives the next part that nobody has taken, or -1 once there is none.
  using NextPart = std::function<int64_t()>;
  using Work = std::function<void(const NextPart& next_part, ProgressPoll& poll)>;

  explicit ThreadPool(int threads) : threads_(std::max(threads, 1)) {}
  ~ThreadPool();

  [[nodiscard]] int threads() const { return threads_; }

  /// Calls `work` on this thread, and on as many helpers as `parts` and `elements` of work justify.
  /// Only this thread beats `poll`. If any call throws, the others stop at their next part, or a
  /// helper at its next beat, and the first exception is thrown here. No call is still running when
  /// this returns.
  void share(int64_t parts, int64_t elements, ProgressPoll& poll, const Work& work);

 private:
  void hire(int64_t helpers);
  void help();
  void attempt(const std::function<void()>& action);
  int64_t take_part();

  int threads_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;  // held to change any of the following but `next_part_`
  std::condition_variable posted_, finished_;
  const Work* work_ = nullptr;  // null once no more helpers may join in
  int64_t parts_ = 0;
  std::exception_ptr failure_;
  bool is_over_ = false;
  std::atomic<int64_t> posts_ = 0, next_part_ = 0, busy_ = 0;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace tilery::cpu
