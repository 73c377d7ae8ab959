#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "values/batch.hpp"

namespace tilery::simulator {

/// A thread that runs batches in order. Neither side ever spins.
class Worker {
 public:
  explicit Worker(const arch::ChipSpec& chip) : chip_(chip) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// Exchanges the batch for an empty one, and waits if the thread is far behind. Starts the thread
  /// if need be; if the host refuses one, returns false and leaves the batch alone.
  bool take(Batch& batch);
  /// Returns once every batch has run. Throws what one of them threw.
  void wait();
  /// Ends the thread. Batches that it has not begun are dropped.
  void stop();

 private:
  void serve();

  const arch::ChipSpec& chip_;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::deque<Batch> batches_;  ///< the first stays here while it runs
  std::vector<Batch> spare_;   ///< kept for their memory
  int64_t backlog_ = 0;        ///< the cost of `batches_`
  bool stopping_ = false;
  std::exception_ptr failure_;
};

}  // namespace tilery::simulator
