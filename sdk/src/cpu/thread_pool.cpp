#include "cpu/thread_pool.hpp"

#include <chrono>
#include <system_error>
#include <utility>

namespace tilery::cpu {
namespace {

using namespace std::chrono_literals;

// Less work than this is over before a helper could join in.
constexpr int64_t kMinToShare = 1 << 16;

// Most waits are shorter than the time it takes to wake a sleeping thread.
template <typename Condition>
void wait_briefly(const Condition& condition) {
  const auto end = std::chrono::steady_clock::now() + 200us;
  while (!condition() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
    ++posts_;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::share(int64_t parts, int64_t elements, ProgressPoll& poll, const Work& work) {
  const int64_t wanted = std::min({int64_t{threads_}, parts, 1 + elements / kMinToShare}) - 1;
  hire(wanted);
  std::unique_lock lock(mutex_);
  parts_ = parts;
  next_part_ = 0;
  has_failed_ = false;
  if (wanted > 0) {
    work_ = &work;
    ++posts_;
  }
  lock.unlock();
  for (int64_t i = 0; i < wanted; ++i) posted_.notify_one();

  attempt([&] { work([this] { return take_part(); }, poll); });

  const auto all_finished = [&] { return busy_ == 0; };
  wait_briefly(all_finished);
  lock.lock();
  work_ = nullptr;
  while (!finished_.wait_for(lock, 10ms, all_finished)) {
    lock.unlock();
    if (!has_failed_) attempt([&] { poll.call(); });
    lock.lock();
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::hire(int64_t helpers) {
  try {
    while (std::ssize(helpers_) < helpers) helpers_.emplace_back(&ThreadPool::help, this);
  } catch (const std::system_error&) {
    threads_ = std::ssize(helpers_) + 1;  // the host has no more
  }
}

void ThreadPool::help() {
  const Progress until_failure = [this](std::string_view, int64_t, int64_t) {
    return !has_failed_;
  };
  ProgressPoll poll(until_failure, 0);
  for (int64_t seen = 0;;) {
    const auto is_posted = [&] { return posts_ != seen; };
    wait_briefly(is_posted);
    std::unique_lock lock(mutex_);
    posted_.wait(lock, is_posted);
    if (is_over_) return;
    seen = posts_;
    const Work* const work = work_;
    if (work == nullptr) continue;
    ++busy_;
    lock.unlock();
    attempt([&] { (*work)([this] { return take_part(); }, poll); });
    lock.lock();
    if (--busy_ == 0) finished_.notify_one();
  }
}

void ThreadPool::attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    has_failed_ = true;
  }
}

int64_t ThreadPool::take_part() {
  const int64_t part = next_part_++;
  return part < parts_ && !has_failed_ ? part : -1;
}

}  // namespace tilery::cpu
