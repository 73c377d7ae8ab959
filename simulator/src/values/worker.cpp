#include "values/worker.hpp"

#include <system_error>
#include <utility>

namespace tilery::simulator {
namespace {

/// In nanoseconds. It evens out the two threads' work, and delays the end of a slice.
constexpr int64_t kLongestBacklog = 15'000'000;

}  // namespace

bool Worker::take(Batch& batch) {
  if (!thread_.joinable()) {
    try {
      thread_ = std::thread(&Worker::serve, this);
    } catch (const std::system_error&) {
      return false;
    }
  }
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return backlog_ < kLongestBacklog; });
  std::swap(batch, batches_.emplace_back());
  backlog_ += batches_.back().cost;
  if (!spare_.empty()) {
    batch = std::move(spare_.back());
    spare_.pop_back();
  }
  lock.unlock();
  has_work_.notify_one();
  return true;
}

void Worker::wait() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return batches_.empty(); });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Worker::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
  batches_.clear();
  backlog_ = 0;
  stopping_ = false;
  failure_ = nullptr;
}

void Worker::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [this] { return stopping_ || !batches_.empty(); });
    if (stopping_) return;
    Batch& batch = batches_.front();  // adding to a deque moves nothing
    const int64_t cost = batch.cost;
    try {
      lock.unlock();
      batch.run(chip_);
      batch.clear();
      lock.lock();
      spare_.push_back(std::move(batch));
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      failure_ = std::current_exception();
    }
    batches_.pop_front();
    backlog_ -= cost;
    if (batches_.empty() || backlog_ + cost >= kLongestBacklog) has_room_.notify_one();
  }
}

}  // namespace tilery::simulator
