// Where a core is among its sweeps over a kept operand; see `Reuse`.
#pragma once

#include "lower/registers.hpp"

namespace tilery::compiler {

/// Keeps two registers: one holds `first_mask` during the first of `count` sweeps, and one holds
/// `last_mask` during the last. At other times they hold 0.
class Sweeps {
 public:
  using Operand = arch::Operand;

  Sweeps(int64_t count, int64_t first_mask, int64_t last_mask, Registers& registers,
         ProgramBuilder& code)
      : count_(count),
        first_mask_(first_mask),
        last_mask_(last_mask),
        registers_(registers),
        code_(code),
        is_first_(registers.take()),
        in_first_(registers.take()) {
    if (last_mask == 0) return;
    in_last_ = registers.take();
    rising_ = registers.take();
  }

  [[nodiscard]] Operand is_first() const { return is_first_; }
  [[nodiscard]] Operand in_first() const { return in_first_; }
  [[nodiscard]] Operand in_last() const { return in_last_; }

  void before_first() {
    registers_.set(is_first_, 1);
    registers_.set(in_first_, first_mask_);
    set_rising((2 - count_) * last_mask_);
  }

  void after_each() {
    registers_.set(is_first_, 0);
    registers_.set(in_first_, 0);
    set_rising(rising_ + last_mask_);
  }

 private:
  void set_rising(Operand value) {
    if (last_mask_ == 0) return;
    registers_.set(rising_, value);
    code_.scalar({arch::ScalarOp::max, in_last_.reg, rising_, 0});
  }

  int64_t count_;
  int64_t first_mask_;
  int64_t last_mask_;
  Registers& registers_;
  ProgramBuilder& code_;
  Operand is_first_;
  Operand in_first_;
  Operand in_last_;
  Operand rising_;  // by `last_mask_` a sweep, and first above 0 in the last
};

}  // namespace tilery::compiler
