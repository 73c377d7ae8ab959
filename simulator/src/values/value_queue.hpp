#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "tilery/arch/address.hpp"
#include "tilery/simulator/simulator.hpp"
#include "values/batch.hpp"
#include "values/sparse_memory.hpp"
#include "values/worker.hpp"

namespace tilery::simulator {

/// The contents of global memory, and all the cores' work on values, in the order it was started.
///
/// Time seldom depends on values, so the work waits and is done in batches, on a second thread if
/// `set_threads` allows. Whatever does depend on them first has the queue catch up. Every result is
/// therefore the same as if each piece of work had been done when it was added.
class ValueQueue {
 public:
  /// Its addresses name each chip by its place, as the host's do.
  ValueQueue(const arch::ChipSpec& chip, const Options& options);

  /// Only `model` may add work. Afterwards no work and no thread is left, even if it throws.
  void run(const std::function<void()>& model);

  // Each `cost` is roughly how long the host takes, in nanoseconds.
  void add(const arch::Matmul& op, LocalMemory memory, int64_t cost);
  /// A program that can fault is run at once.
  arch::FaultCode add(const arch::Vector& op, std::span<const arch::LaneStep> program,
                      LocalMemory memory, int64_t cost);
  /// `transfer` has a global address and no `memory` yet. It stays from `begin` up to `end`.
  void add(Transfer transfer, int64_t begin, int64_t end, int64_t cost);
  /// One with a `peer`.
  void add(const Transfer& transfer, int64_t cost) {
    open_.jobs.emplace_back(transfer);
    added(cost);
  }

  /// Does all the work that was added. It must precede any look at a core's memories.
  void finish() {
    if (has_work_) catch_up();
  }

  // Of global memory, within one request.
  void read(int64_t address, std::byte* data, size_t bytes);
  void write(int64_t address, const std::byte* data, size_t bytes);

 private:
  struct Range {
    int64_t begin = std::numeric_limits<int64_t>::max();
    int64_t end = 0;
  };
  struct Space {
    int64_t base = 0;
    SparseMemory contents{};
    Range changing{};  ///< holds every byte that unfinished work writes
  };

  Space& space_of(int64_t address) {
    const bool is_sram = arch::within_chip(address) >= arch::kSharedSramBase;
    return spaces_[2 * arch::chip_of(address) + (is_sram ? 1 : 0)];
  }
  void added(int64_t cost);
  void catch_up();
  void forget_work();

  const arch::ChipSpec& chip_;
  const std::shared_ptr<WriteLog> write_log_;
  std::vector<Space> spaces_;  ///< each chip's DRAM and shared SRAM
  Batch open_;
  bool has_work_ = false;
  bool may_use_worker_ = false;
  Worker worker_;
};

}  // namespace tilery::simulator
