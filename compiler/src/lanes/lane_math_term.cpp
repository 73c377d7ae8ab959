#include "lanes/lane_math_term.hpp"

#include <array>

#include "tilery/arch/arithmetic.hpp"

namespace tilery::compiler::lane_math {

Term step(Op op, Term a, Term b, Term c) {
  LaneWriter* out = a.out_ != nullptr ? a.out_ : b.out_ != nullptr ? b.out_ : c.out_;
  if (a.bits_ && b.bits_ && c.bits_) {
    // A fault is left for the chip to raise. Only the caller's operands can cause one, so there is
    // a writer then.
    const arch::LaneResult result = arch::lane_op(op, *a.bits_, *b.bits_, *c.bits_);
    if (result.fault == arch::FaultCode::none) {
      Term folded = result.value;
      folded.out_ = out;
      return folded;
    }
  }
  if (op == Op::select && a.bits_) return *a.bits_ != 0 ? b : c;
  if (op == Op::bit_and && (a.bits_ == 0U || b.bits_ == 0U)) return a.bits_ == 0U ? a : b;
  if ((op == Op::bit_or || op == Op::bit_xor) && (a.bits_ == 0U || b.bits_ == 0U)) {
    return a.bits_ == 0U ? b : a;
  }

  const std::array terms = {a, b, c};
  std::array<Lane, 3> lanes;
  for (int i = 0; i < arch::lane_ops()[static_cast<size_t>(op)].operands; ++i) {
    lanes[i] = terms[i].lane(*out);
  }
  return {*out, out->apply(op, lanes[0], lanes[1], lanes[2])};
}

}  // namespace tilery::compiler::lane_math
