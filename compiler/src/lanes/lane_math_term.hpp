// Lane operations as expressions, for the lane_math files.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "lanes/lane_math.hpp"

namespace tilery::compiler::lane_math {

using Op = arch::LaneOp;

/// A constant, or a lane of the program being written.
class Term {
 public:
  Term(uint32_t bits) : bits_(bits) {}
  Term(int32_t value) : bits_(static_cast<uint32_t>(value)) {}
  Term(float value) : bits_(std::bit_cast<uint32_t>(value)) {}
  Term(LaneWriter& out, Lane lane) : out_(&out), lane_(lane), bits_(out.constant_bits(lane)) {}

  [[nodiscard]] Lane lane(LaneWriter& out) const { return bits_ ? out.constant(*bits_) : lane_; }

  /// Its bits as a `Value`, if it is a constant.
  template <class Value>
  [[nodiscard]] std::optional<Value> constant() const {
    return bits_ ? std::optional(std::bit_cast<Value>(*bits_)) : std::nullopt;
  }

  friend Term step(Op op, Term a, Term b, Term c);

 private:
  LaneWriter* out_ = nullptr;
  Lane lane_;
  std::optional<uint32_t> bits_;
};

/// Writes one step, unless constants settle its result. Never nest two steps side by side in one
/// call: C++ leaves their order open, and programs would differ between host compilers.
Term step(Op op, Term a, Term b = 0, Term c = 0);

inline Term select(Term condition, Term yes, Term no) {
  return step(Op::select, condition, yes, no);
}
inline Term logical_not(Term a) { return step(Op::bit_xor, a, 1); }

/// The nearest value of a float type, as fp32.
Term rounded(Term x, DType type);

// On fp32; in lane_math_real.cpp.
Term negate(Term x);
Term magnitude(Term x);
Term divide(Term a, Term b);
Term sqrt(Term x);
Term exp(Term x);
Term expm1(Term x);
Term log(Term x);
Term log1p(Term x);
Term sin(Term x);
Term cos(Term x);
Term tanh(Term x);
Term erf(Term x);
Term pow(Term a, Term b);

}  // namespace tilery::compiler::lane_math
