#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "tilery/driver/driver.hpp"

namespace tilery::driver {

/// A command, what it keeps alive, and how it ended.
struct Submission {
  /// The queue fills in the host addresses and asks for the interrupt.
  arch::Command command;
  std::vector<Memory> uses;
  HostData host;
  /// Written by the device: the counters before and after, then a launch's profile.
  std::vector<arch::Counters> records = std::vector<arch::Counters>(2);

  std::exception_ptr failure;
  /// Once true, nothing here changes again.
  std::atomic<bool> done = false;
};

/// The only user of the bus: feeds the command ring and answers interrupts. Thread-safe.
class Queue {
 public:
  Queue(std::unique_ptr<arch::Bus> bus, int64_t ring_entries);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  void submit(const std::shared_ptr<Submission>& submission);
  /// Returns once `submission` is done, whether or not it failed.
  void wait(const Submission& submission, const Progress& progress);
  /// The latest since the last reset, or null.
  std::shared_ptr<const Submission> last();
  void reset();

  uint64_t read_register(arch::Register which);
  void set_watchdog(uint64_t cycles);
  arch::Counters counters();

 private:
  std::unique_lock<std::mutex> take_turn();
  void start_ring();
  void fill_ring();
  void serve_interrupt();
  void retire(std::exception_ptr failure);
  void fail_all(const std::exception_ptr& failure);

  std::mutex turnstile_;
  std::mutex mutex_;
  std::unique_ptr<arch::Bus> bus_;
  std::vector<arch::Command> ring_;
  uint64_t ring_address_ = 0;
  uint64_t watchdog_ = 0;

  /// Unfinished commands, oldest first. The first `submitted_ - retired_` are in the ring.
  std::deque<std::shared_ptr<Submission>> pending_;
  uint64_t submitted_ = 0;
  uint64_t retired_ = 0;
  std::shared_ptr<const Submission> last_;
  /// What new commands fail with, from a fault until the next reset.
  std::exception_ptr stopped_;
};

}  // namespace tilery::driver
