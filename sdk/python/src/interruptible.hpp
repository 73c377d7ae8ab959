#pragma once

#include <chrono>
#include <future>
#include <mutex>
#include <string>

#include "bindings.hpp"
#include "tilery/arch/progress.hpp"

namespace tilery::python {

/// The latest progress of some work, passed from the thread doing it to the thread watching it.
class Watch {
 public:
  /// For the work: false once it should stop.
  bool update(std::string_view phase, int64_t done, int64_t total) {
    const std::scoped_lock lock(mutex_);
    phase_ = phase;
    done_ = done;
    total_ = total;
    return !stopped_;
  }

  /// With the GIL: runs signal handlers, then tells `observer`. Throws whatever either raises.
  void poll(nb::handle observer) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    std::unique_lock lock(mutex_);
    const std::string phase = phase_;
    const int64_t done = done_;
    const int64_t total = total_;
    lock.unlock();
    if (!phase.empty()) observer(nb::str(phase.c_str()), done, total);
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
  }

 private:
  std::mutex mutex_;
  std::string phase_;
  int64_t done_ = 0;
  int64_t total_ = 0;
  bool stopped_ = false;
};

/// Returns `work(progress)`, without the GIL, calling `observer(phase, done, total)` meanwhile.
/// Ctrl-C cancels the work and raises KeyboardInterrupt.
///
/// The work has its own thread so that no Python code runs inside its callback, where the device
/// is held: a signal handler or the garbage collector could use the device, and deadlock.
template <class Work>
auto interruptible(nb::handle observer, const Work& work) {
  constexpr std::chrono::milliseconds kPollInterval(50);
  Watch watch;
  const Progress progress = [&](std::string_view phase, int64_t done, int64_t total) {
    return watch.update(phase, done, total);
  };
  auto result = std::async(std::launch::async, [&] { return work(progress); });
  const auto finished = [&] {
    const nb::gil_scoped_release release;
    return result.wait_for(kPollInterval) == std::future_status::ready;
  };
  try {
    while (!finished()) watch.poll(observer);
  } catch (...) {
    watch.stop();
    const nb::gil_scoped_release release;
    result.wait();
    throw;
  }
  return result.get();
}

}  // namespace tilery::python
