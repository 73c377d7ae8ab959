// Work ahead of the compiler's own thread.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

namespace tilery::compiler {

/// Runs tasks that only save their maker time, as by filling a cache: it need run none of them, and
/// drops their errors. So the maker alone decides every result, reports progress and cancels.
class SpareThreads {
 public:
  using Task = std::function<void()>;

  /// That `set_threads` allows.
  static size_t count();

  SpareThreads() = default;
  /// Begins them in order.
  explicit SpareThreads(std::vector<Task> tasks);
  SpareThreads(const SpareThreads&) = delete;
  SpareThreads& operator=(const SpareThreads&) = delete;
  /// Waits for those that have begun, and leaves no thread, since the process may fork.
  ~SpareThreads() { next_ = tasks_.size(); }

 private:
  void work();

  std::vector<Task> tasks_;
  std::atomic<size_t> next_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace tilery::compiler
