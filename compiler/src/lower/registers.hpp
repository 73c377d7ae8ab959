// A kernel's scalar registers, and rings of addresses held in them.
#pragma once

#include "schedule/phase.hpp"

namespace tilery::compiler {

class Registers {
 public:
  using Operand = arch::Operand;

  explicit Registers(ProgramBuilder& code) : code_(code) {}

  Operand take() { return arch::reg(next_++); }
  /// A new one, which is given this value.
  Operand take(Operand value) {
    const Operand own = take();
    set(own, value);
    return own;
  }
  void set(Operand own, Operand value) { code_.set(static_cast<int>(own.reg), value); }

 private:
  ProgramBuilder& code_;
  int64_t next_ = kFirstKernelRegister;
};

/// Equal slots of memory that are used in turn.
class Ring {
 public:
  using Operand = arch::Operand;

  Ring(int64_t address, int64_t slot_bytes, int64_t slots, Registers& registers, int64_t first = 0)
      : slot_bytes_(slot_bytes), slots_(slots), current_(address) {
    if (slots == 1) return;
    // The register reaches 1 just as it passes the last slot, so it can count the loop that wraps.
    const int64_t bias = slots * slot_bytes - 1;
    current_ = registers.take(first * slot_bytes - bias) + bias + address;
  }

  [[nodiscard]] Operand current() const { return current_; }
  /// What says which slot is current. It is `r0` if there is only one.
  [[nodiscard]] Operand state() const { return arch::reg(current_.reg); }

  void advance(ProgramBuilder& code) const {
    if (slots_ == 1) return;
    if (slots_ == 2) {
      return code.scalar({arch::ScalarOp::sub, current_.reg, 2 - 3 * slot_bytes_, state()});
    }
    code.set(static_cast<int>(current_.reg), state() + slot_bytes_);
    code.loop(state(), {state() - slots_ * slot_bytes_}, [] {});
  }

 private:
  int64_t slot_bytes_;
  int64_t slots_;
  Operand current_;
};

}  // namespace tilery::compiler
