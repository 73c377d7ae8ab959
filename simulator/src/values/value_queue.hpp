#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "tilery/arch/address.hpp"
#include "tilery/simulator/simulator.hpp"
#include "values/scheduler.hpp"
#include "values/sparse_memory.hpp"
#include "values/tape.hpp"

namespace tilery::simulator {

/// The contents of global memory, and all the cores' work on values, in the order it was started.
///
/// Time seldom depends on values, so the work waits and is done in batches, on two threads if
/// `set_threads` allows. Whatever does depend on them first has the queue catch up. Every result is
/// therefore the same as if each piece of work had been done when it was added.
///
/// The timing model learns nothing of values but from this class, which is what lets a `Tape` stand
/// for it.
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
  void add(const Transfer& transfer, int64_t cost);

  /// Does all the work that was added.
  void finish() { scheduler_.finish(); }

  void read_local(LocalMemory memory, int64_t address, std::span<std::byte> data);
  // Of global memory, within one request.
  void read(int64_t address, std::byte* data, size_t bytes);
  void write(int64_t address, const std::byte* data, size_t bytes);

  /// Appends to `tape` from now on, or to none.
  void record(Tape* tape) { recording_ = tape; }
  /// Does an event of a tape, which must last until `finish`. False if it does not go as it did.
  bool play(const Tape::Event& event);
  /// The timing model is to start afresh on a launch whose first `count` events have been played,
  /// and the next tried. They are not done again, and it is told what it would have seen.
  void skip(const Tape* tape, size_t count);

 private:
  struct Space {
    int64_t base = 0;
    SparseMemory contents{};
  };

  Space& space_of(int64_t address) {
    const bool is_sram = arch::within_chip(address) >= arch::kSharedSramBase;
    return spaces_[2 * arch::chip_of(address) + (is_sram ? 1 : 0)];
  }
  int number_of(const std::byte* scratchpad);
  /// Makes `next_` a job of that core, with no program and no global addresses.
  void prepare(LocalMemory memory, int64_t cost);
  arch::FaultCode add_next();
  arch::FaultCode start(const Job& job, bool lasts);
  void look(Tape::Look place, std::span<std::byte> data);
  void look_now(const Tape::Look& place, std::span<std::byte> data);

  const arch::ChipSpec& chip_;
  const std::shared_ptr<WriteLog> write_log_;
  std::vector<Space> spaces_;                          ///< each chip's DRAM and shared SRAM
  std::unordered_map<const std::byte*, int> numbers_;  ///< of the cores, by their scratchpads
  Job next_;                                           ///< kept for its program's memory

  Tape* recording_ = nullptr;
  const Tape* played_ = nullptr;  ///< null unless events are being skipped
  size_t skipped_ = 0;
  size_t to_skip_ = 0;
  arch::FaultCode played_fault_ = arch::FaultCode::none;  ///< of the last job that was played
  std::vector<std::byte> seen_;

  Scheduler scheduler_;
};

}  // namespace tilery::simulator
