// The one lowering: from a tile program to a core's instructions.
#pragma once

#include <functional>
#include <map>

#include "lower/multicast.hpp"
#include "lower/protocol.hpp"
#include "lower/sram_ring.hpp"

namespace tilery::compiler {

/// The instructions come in an order that would also work with no overlap at all, so that queues of
/// any depth cannot deadlock.
class CoreWriter {
 public:
  CoreWriter(const Phase& phase, int64_t worker, std::span<const Buffer> buffers,
             const arch::ChipSpec& chip);

  /// Writes other code, which may change any phase's registers, while the load engine is idle.
  using Meanwhile = std::function<void(int64_t idle_cycles)>;

  /// The loads that need not wait for the phase to begin, or those bytes of them.
  void write_prefetch(ProgramBuilder& code, int64_t begin = 0, int64_t end = INT64_MAX);
  /// Of a collective: the messages that say it is ready, which `write` leaves out.
  void write_announcement(ProgramBuilder& code);
  /// The load engine and the others that the program uses begin once the phase may, with its
  /// semaphores at 0. The code leaves them at 0, and the store engine with nothing before it that
  /// is unfinished, on any engine of this core.
  CodeSize write(ProgramBuilder& code, const Meanwhile& meanwhile = {});

 private:
  using Operand = tile::Operand;
  using Ops = std::span<const tile::Op* const>;

  /// The operations that lag equally.
  struct Lagging {
    Steps products;  ///< up to their last matmul
    Steps rest;
    std::map<int64_t, Operand> delays;  ///< the variable for each scalar of an iteration later
  };

  [[nodiscard]] AxisSet loops_of(const tile::Op& op) const { return op.loops & core_.loops; }
  [[nodiscard]] bool announces(const tile::Op& op) const;
  void add_prefetch(bool is_early, Steps& steps, int64_t begin = 0, int64_t end = INT64_MAX);
  void start_multicasts();
  /// For the tiles `lead` ahead of this iteration of the loops `open`.
  void add_multicasts(AxisSet open, bool after_matmul);
  void add_body(Ops ops, AxisSet open);
  void add_op(const tile::Op& op, Steps& steps);
  void add_load(const tile::Op& op, tile::Copy copy, Steps& steps);
  /// Takes the lagging operations out of `ops`, and makes their steps.
  void pipeline(std::vector<const tile::Op*>& ops);
  /// Those of the operations that lag by `least` or more.
  void add_lagging(Steps Lagging::* part, int least = 1);
  /// At the end of an iteration, hands its scalars to those operations.
  void pass_on_scalars(int least = 1);
  /// The variable that holds what a scalar was `lag` iterations before, and 0 until then. Scalar 0
  /// stands for 1.
  Operand delay(int64_t scalar, int lag);
  Operand delayed(Operand x, int lag) {
    return core_.varies(x) ? delay(x.reg, lag) + x.constant : x;
  }

  const Phase& phase_;
  Core core_;
  Layout layout_;
  std::vector<const tile::Op*> ops_;  // that this core runs
  const tile::Op* first_matmul_ = nullptr;
  int64_t arrived_ = 0;  // counts the sends to this core
  std::map<const tile::Op*, MulticastWriter> multicasts_;
  std::map<const tile::Op*, RingWriter> rings_;
  std::optional<Protocol> protocol_;
  Steps steps_;

  AxisSet pipelined_ = 0;  // the loops whose innermost runs the lagging operations
  std::array<Lagging, tile::Op::kMaxLag> lagging_;  // by one iteration, and by two
};

/// Whether the registers, the semaphores and the instruction buffer suffice, wherever the phase's
/// buffers lie and whatever it prefetches.
bool fits_sequencer(const Phase& phase, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
