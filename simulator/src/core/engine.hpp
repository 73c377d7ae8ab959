#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "core/engine_log.hpp"
#include "core/unit.hpp"
#include "tilery/arch/core_set.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// An instruction as an engine receives it, the registers added in.
struct Task {
  std::variant<arch::Sync, arch::Mark, arch::Copy, arch::Matmul, arch::Vector> op;
  std::vector<arch::LaneStep> program;
  int64_t word = 0;
  Cycle checked = 0;    ///< it can start from the next cycle on
  SharedHistory after;  ///< what the sequencer's `read`s have waited for
};

/// The semaphore fields of any instruction, in the form that `sync` has them.
arch::Sync semaphore_fields(const Task& task);

/// An in-order queue with its semaphores. Instructions may overlap, but finish and signal in order.
/// It runs `sync` and `mark` itself, and leaves the rest to the class derived from it.
class Engine : public Unit {
 public:
  [[nodiscard]] bool is_full() const { return queued_ == queue_.size(); }
  /// The place that an instruction leaves is free only from the next cycle on.
  [[nodiscard]] bool was_full_in(Cycle cycle) const { return last_full_ == cycle; }
  [[nodiscard]] bool is_idle() const { return queued_ == 0 && !working_ && running_.empty(); }
  /// Where to write the next instruction, which `push` then adds to the queue.
  Task& vacancy() { return queue_[wrap(head_ + queued_)]; }
  void push(Cycle now);

  void advance(Cycle now);
  [[nodiscard]] Cycle busy_until(Cycle now) const { return busy_.until(now); }
  [[nodiscard]] Cycle stall_until(Cycle now) const { return stall_.until(now); }

 protected:
  Engine(CoreParts& core, arch::Engine::Code which);
  ~Engine() = default;

  /// Validates the instruction and sets it up. `work` follows in the same cycle.
  virtual void start(const Task& task, Cycle now) = 0;
  /// Does part of the instruction, then calls `continue_at` or `complete`.
  virtual void work(Cycle now) = 0;

  void continue_at(Cycle cycle) { ready_ = cycle; }
  /// The instruction needs no more work. The next may start at `next`; this one ends at `finish`.
  /// Memory must hold all that it writes. A `finish` of `kNever` is left for `settle` to give.
  void complete(Cycle next, Cycle finish);
  /// Gives the oldest instruction that has no finish its own, which is later than now.
  void settle(Cycle finish);
  /// Called in the cycle `behind_`, for what completed instructions have left to do.
  virtual void catch_up(Cycle /*now*/) {}

  /// Until this cycle no instruction can start or finish, so only `work` and `catch_up` can be due.
  [[nodiscard]] Cycle steady_until() const { return steady_until_; }
  [[nodiscard]] Cycle work_due() const { return working_ ? ready_ : kNever; }

  Meter busy_;
  Cycle behind_ = kNever;

 private:
  struct Running {
    Cycle finish = 0;
    int64_t scope = arch::Scope::self;
    arch::CoreSet receivers;
    Signal signal;
  };

  [[nodiscard]] size_t wrap(size_t at) const {
    return at < queue_.size() ? at : at - queue_.size();
  }
  [[nodiscard]] Cycle earliest_start(const Task& task) const;
  bool try_start(const Task& task, Cycle now);
  void note_new_code(int64_t word, Cycle now);
  void retire(Cycle now);

  std::vector<Task> queue_;
  size_t head_ = 0;
  size_t queued_ = 0;
  Cycle last_full_ = -1;
  bool has_counted_ = false;  ///< the next instruction has found more than 1 in its semaphores

  int64_t kernel_ = -1;    ///< that the steady state was in, at the latest start
  int64_t frontier_ = -1;  ///< the last word that this has come to in that kernel

  bool working_ = false;
  Running current_;
  std::optional<Task> observed_;  ///< the current instruction, if an observer will want it
  Cycle ready_ = 0;               ///< for more work, or else for the next instruction
  Cycle last_finish_ = 0;         ///< of those that have one
  Cycle steady_until_ = 0;
  int64_t unsettled_ = 0;
  std::deque<Running> running_;
  SharedHistory acquired_;
  Meter stall_;
  std::unique_ptr<EngineLog> log_;  ///< if the launch is traced
};

}  // namespace tilery::simulator
