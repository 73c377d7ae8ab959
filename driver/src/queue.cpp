#include "queue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "registers.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::driver {
namespace {

using arch::Register;

void check_identity(arch::Bus& bus) {
  const uint64_t identity = read(bus, Register::identity);
  if (identity >> 16 != arch::kIdentityTag) {
    throw Error(fmt::format("the device is not a Tilery chip: its identity is {:#x}", identity));
  }
  if ((identity & 0xffff) != arch::kIsaVersion) {
    throw Error(fmt::format("the chip has instruction set version {}, and this driver needs {}",
                            identity & 0xffff, arch::kIsaVersion));
  }
}

template <class T>
uint64_t map_all(arch::Bus& bus, std::vector<T>& values) {
  return bus.map_host(reinterpret_cast<std::byte*>(values.data()), values.size() * sizeof(T));
}

bool is_launch(const Submission& submission) {
  return submission.command.kind == arch::Command::launch;
}

void finish(Submission& submission, std::exception_ptr failure) {
  submission.uses.clear();
  submission.host = {};
  submission.failure = std::move(failure);
  submission.done = true;
}

}  // namespace

Queue::Queue(std::unique_ptr<arch::Bus> bus, int64_t ring_entries) : bus_(std::move(bus)) {
  constexpr int64_t kMaxRingEntries = 65536;
  if (!bus_) throw Error("the driver needs a bus, and was given null");
  if (ring_entries < 1 || ring_entries > kMaxRingEntries) {
    throw Error(fmt::format("the command ring holds from 1 to {} entries, not {}", kMaxRingEntries,
                            ring_entries));
  }
  check_identity(*bus_);
  ring_.resize(ring_entries);
  ring_address_ = map_all(*bus_, ring_);
  start_ring();
}

Queue::~Queue() {
  write(*bus_, Register::reset, 1);
  fail_all(nullptr);  // no fence is left to hear of it
  bus_->unmap_host(ring_address_);
}

// A waiting thread retakes the lock as soon as it lets go. It must pass the turnstile to do so, and
// a thread that wants a turn is already standing in it.
std::unique_lock<std::mutex> Queue::take_turn() {
  const std::lock_guard next(turnstile_);
  return std::unique_lock(mutex_);
}

void Queue::start_ring() {
  write(*bus_, Register::reset, 1);
  write(*bus_, Register::ring_base, ring_address_);
  write(*bus_, Register::ring_entries, ring_.size());
  write(*bus_, Register::interrupt_enable, arch::kInterruptDone | arch::kInterruptFault);
  write(*bus_, Register::watchdog, watchdog_);
}

void Queue::submit(const std::shared_ptr<Submission>& submission) {
  const auto lock = take_turn();
  last_ = submission;
  if (stopped_) return finish(*submission, stopped_);
  pending_.push_back(submission);
  fill_ring();
}

void Queue::fill_ring() {
  const uint64_t before = submitted_;
  while (submitted_ - retired_ < std::min(pending_.size(), ring_.size())) {
    Submission& next = *pending_[submitted_ - retired_];
    arch::Command& command = next.command;
    command.flags |= arch::Command::kInterrupt;
    command.counters = map_all(*bus_, next.records);
    command.host = is_launch(next) ? command.counters + 2 * sizeof(arch::Counters)
                                   : bus_->map_host(next.host.data, next.host.bytes);
    ring_[submitted_++ % ring_.size()] = command;
  }
  if (submitted_ != before) write(*bus_, Register::doorbell, submitted_);
}

void Queue::wait(const Submission& submission, const Progress& progress) {
  while (!submission.done) {
    auto lock = take_turn();
    if (submission.done) return;
    const arch::Bus::Wake wake = bus_->wait_for_interrupt();
    if (wake == arch::Bus::Wake::interrupt) serve_interrupt();
    if (wake == arch::Bus::Wake::idle) {
      write(*bus_, Register::reset, 1);
      stopped_ = std::make_exception_ptr(
          Error("the device went idle with commands unfinished, and needs a reset"));
      fail_all(stopped_);
    }
    if (submission.done || !progress) continue;
    const bool launching = is_launch(*pending_.front());
    const auto marks = static_cast<int64_t>(pending_.front()->records.size()) - 2;
    // Right after an interrupt the register may still hold the last launch's mark.
    const bool running = launching && wake == arch::Bus::Wake::busy;
    const auto passed = static_cast<int64_t>(running ? read(*bus_, Register::last_mark) : 0);
    lock.unlock();
    if (!progress(launching ? "launch" : "transfer", std::min(passed, marks), marks)) {
      throw Cancelled();
    }
  }
}

void Queue::serve_interrupt() {
  // Cleared before `completed` is read, so that a command finishing in between raises it again.
  const uint64_t status = read(*bus_, Register::interrupt_status);
  write(*bus_, Register::interrupt_status, status);
  const uint64_t completed = std::min(read(*bus_, Register::completed), submitted_);
  while (retired_ < completed) retire(nullptr);
  if ((status & arch::kInterruptFault) == 0) return fill_ring();

  const Fault fault = read_fault(*bus_);
  if (!pending_.empty()) retire(std::make_exception_ptr(fault));
  stopped_ = std::make_exception_ptr(Fault(
      fmt::format("not run, as the device needs a reset: in an earlier command {}", fault.what()),
      fault.code(), fault.sites(), fault.value()));
  fail_all(stopped_);
}

// Ends the oldest command. The device must be done with it.
void Queue::retire(std::exception_ptr failure) {
  Submission& oldest = *pending_.front();
  if (retired_ < submitted_) {
    bus_->unmap_host(oldest.command.counters);
    if (!is_launch(oldest)) bus_->unmap_host(oldest.command.host);
    ++retired_;
  }
  finish(oldest, std::move(failure));
  pending_.pop_front();
}

void Queue::fail_all(const std::exception_ptr& failure) {
  while (!pending_.empty()) retire(failure);
}

std::shared_ptr<const Submission> Queue::last() {
  const auto lock = take_turn();
  return last_;
}

void Queue::reset() {
  const auto lock = take_turn();
  start_ring();
  fail_all(std::make_exception_ptr(Error("the command was abandoned by a reset of the device")));
  submitted_ = retired_ = 0;
  stopped_ = nullptr;
  last_ = nullptr;
}

uint64_t Queue::read_register(Register which) {
  const auto lock = take_turn();
  return read(*bus_, which);
}

void Queue::set_watchdog(uint64_t cycles) {
  const auto lock = take_turn();
  watchdog_ = cycles;
  write(*bus_, Register::watchdog, cycles);
}

arch::Counters Queue::counters() {
  const auto lock = take_turn();
  arch::Counters now;
  for (uint32_t i = 0; i < now.values.size(); ++i) {
    now.values[i] = static_cast<int64_t>(bus_->read_register(arch::kCounterWindow + 8 * i));
  }
  return now;
}

}  // namespace tilery::driver
