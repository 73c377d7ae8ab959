#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <string>
#include <tuple>

#include "bindings.hpp"
#include "tilery/arch/progress.hpp"

namespace tilery::python {

/// Returns `work(progress)`, without the GIL, calling `observer(phase, done, total)` meanwhile.
/// Ctrl-C cancels the work and raises KeyboardInterrupt.
///
/// The work has its own thread so that no Python code runs inside its callback, where the device
/// is held: a signal handler or the garbage collector could use the device, and deadlock.
template <class Work>
auto interruptible(nb::handle observer, const Work& work) {
  constexpr std::chrono::milliseconds kPollInterval(50);
  std::atomic<bool> stopped = false;
  std::mutex mutex;  // guards `latest`
  std::tuple<std::string, int64_t, int64_t> latest;
  const Progress progress = [&](std::string_view phase, int64_t done, int64_t total) {
    const std::scoped_lock lock(mutex);
    latest = std::tie(phase, done, total);
    return !stopped;
  };
  auto result = std::async(std::launch::async, [&] { return work(progress); });
  const auto finished = [&] {
    const nb::gil_scoped_release release;
    return result.wait_for(kPollInterval) == std::future_status::ready;
  };
  try {
    while (!finished()) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      std::unique_lock lock(mutex);
      const auto [phase, done, total] = latest;
      lock.unlock();
      if (!phase.empty()) observer(nb::str(phase.c_str()), done, total);
    }
  } catch (...) {
    stopped = true;
    const nb::gil_scoped_release release;
    result.wait();
    throw;
  }
  return result.get();
}

}  // namespace tilery::python
