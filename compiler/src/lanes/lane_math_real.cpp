// Functions of fp32 lanes. docs/arithmetic.md gives the length and the error of each.
//
// The polynomials are minimax fits by Lawson's reweighted least squares, in double, on 600
// Chebyshev points of the stated range. Coefficients were rounded to fp32 one at a time, lowest
// power first, refitting the rest after each. The weight is relative error unless stated.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "lanes/lane_math_term.hpp"
#include "tilery/arch/arithmetic.hpp"

namespace tilery::compiler::lane_math {
namespace {

using arch::binary32::kFraction;
using arch::binary32::kFractionBits;
using arch::binary32::kMagnitude;
using arch::binary32::kNan;
using arch::binary32::kSign;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLn2 = std::numbers::ln2_v<float>;
constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2);

Term add(Term a, Term b) { return step(Op::fadd, a, b); }
Term sub(Term a, Term b) { return step(Op::fsub, a, b); }
Term mul(Term a, Term b) { return step(Op::fmul, a, b); }
Term fma(Term a, Term b, Term c) { return step(Op::fma, a, b, c); }
Term equal(Term a, Term b) { return step(Op::feq, a, b); }
Term less(Term a, Term b) { return step(Op::flt, a, b); }
Term recip(Term x) { return step(Op::recip, x); }
Term clamp(Term x, float limit) { return step(Op::fmin, step(Op::fmax, x, -limit), limit); }
Term unless_nan(Term x, Term fallback) { return select(equal(x, x), x, fallback); }

/// Keeps a small correction, and turns the NaN or infinity that it becomes at the ends of the range
/// into 1. As an integer, the canonical NaN is above every number.
Term tame(Term correction) { return step(Op::imin, correction, 1.0F); }

/// Lowest power first.
Term polynomial(Term x, std::span<const float> coefficients) {
  Term sum = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

/// The unrounded sum `high + low`.
struct Wide {
  Term high, low;
};

/// exp(x) is `power * (1 + excess)`.
struct Exponential {
  Term power, excess;
};

Exponential exponential(Term x) {
  // An ulp short of log2(e), so that `excess` has the sign of x and never turns an infinite `power`
  // into NaN.
  const Term t = mul(x, 0x1.715474p0F);
  const Term excess = tame(fma(t, -kLn2Low, fma(t, -kLn2, x)));
  return {step(Op::exp2, t), excess};
}

/// x / pi. The two parts of 1 / pi differ in sign, which makes NaN of an infinity.
Term half_turns(Term x) { return fma(x, 0x1.45f308p-2F, mul(x, -0x1.236378p-26F)); }

/// sin(x - turns * pi) times `sign`, and negated again where the whole number `whole` is odd.
Term reduced_sine(Term x, Term turns, Term whole, float sign) {
  // The parts of pi are all positive, which keeps the sign of a zero.
  for (const float part : {0x1.921fb4p1F, 0x1.4442dp-23F, 0x1.846988p-47F})
    x = fma(turns, -part, x);
  // sin(x) / x in x^2, for |x| <= 1.97, as `turns` is not always the nearest for a large argument.
  // Past 1.62 the weight is 0.07. The last three were moved a little, so that the peak is 1.
  std::array series = {1.0F, -0.166666433F, 0.00833264552F, -0.000197813308F, 2.54888209e-06F};
  for (float& coefficient : series) coefficient *= sign;
  const Term sine = mul(x, polynomial(mul(x, x), series));
  // An odd factor keeps the parity, and overflows just before `turns` can be too far off.
  const Term checked = step(Op::imul_checked, step(Op::to_int, whole), 513);
  return step(Op::bit_xor, sine, step(Op::shl, checked, 31));
}

/// For a positive finite `x`, to about 30 bits.
Wide wide_log2(Term x) {
  constexpr uint32_t kRootHalf = 0x3f3504f3;
  // A subnormal's bits count units of 2^-149, so converting them normalises it.
  const Term of_subnormal =
      step(Op::isub, step(Op::to_float, x), kRootHalf + (149U << kFractionBits));
  const Term of_normal = step(Op::isub, x, kRootHalf);
  const Term offset = select(step(Op::ilt, x, arch::binary32::kMinNormal), of_subnormal, of_normal);
  const Term k = step(Op::to_float, step(Op::sar, offset, kFractionBits));
  const Term m = step(Op::iadd, step(Op::bit_and, offset, kFraction), kRootHalf);

  // log2(m) = c * atanh(s), for s = (m - 1) / (m + 1) and c = 2 / ln(2).
  constexpr float kC = 2 * std::numbers::log2e_v<float>;
  constexpr auto kCLow = static_cast<float>(2 * std::numbers::log2e - kC);
  const Term f = sub(m, 1.0F);
  const Term inverse = recip(add(m, 1.0F));
  const Term s = mul(f, inverse);
  const Term rest = fma(s, -2.0F, f);
  const Term s_low = mul(fma(negate(s), f, rest), inverse);
  const Term square = mul(s, s);
  // (c * atanh(s) - kC * s) / s in s^2, for |s| <= 0.1716, weighted by its share of the whole.
  constexpr std::array kSeries = {kCLow, 0.961796701F, 0.577078819F, 0.411927253F, 0.33649081F};
  const Term series = polynomial(square, kSeries);

  const Term head = fma(s, kC, k);
  Term tail = fma(s, kC, sub(k, head));
  tail = fma(s_low, fma(square, kC, kC), tail);
  tail = fma(s, series, tail);
  const Term high = add(head, tail);
  return {high, add(sub(head, high), tail)};
}

Term general_pow(Term a, Term b) {
  // From here on every exponent is even and takes every base but 1 out of range.
  b = clamp(b, 0x1.fffffep30F);
  const Term base = magnitude(a);
  const Term rough = step(Op::log2, base);
  const Term ordinary = less(magnitude(rough), kInfinity);
  const Wide logarithm = wide_log2(base);
  const Term high = select(ordinary, logarithm.high, rough);

  // Stopping short of 128 lets the correction decide whether the result overflows.
  const Term t = step(Op::fmin, mul(b, high), 0x1.fffffcp6F);
  const Term t_low = fma(b, logarithm.low, fma(b, high, negate(t)));
  const Term power = step(Op::exp2, t);
  const Term size = fma(power, tame(mul(t_low, kLn2)), power);

  const Term odd = step(Op::shl, step(Op::to_int, b), 31);
  const Term of_whole = step(Op::bit_xor, size, step(Op::bit_and, odd, a));
  const Term of_fraction = select(step(Op::bit_and, less(a, 0.0F), ordinary), kNan, size);
  const Term result = select(equal(step(Op::round, b), b), of_whole, of_fraction);
  const Term zero_exponent = equal(b, 0.0F);
  return select(step(Op::bit_or, zero_exponent, equal(a, 1.0F)), 1.0F, result);
}

/// The square root's argument that gives pow's answers at -0 and minus infinity.
Term root_base(Term a) {
  const Term unsigned_zero = add(a, 0.0F);
  return select(equal(a, -kInfinity), kInfinity, unsigned_zero);
}

/// Multiplies by a 48-bit reciprocal. Both parts have one sign, for the sake of 0 and infinity.
Term divide_by_constant(Term a, float b) {
  const double inverse = 1.0 / b;
  auto high = static_cast<float>(inverse);
  if (high == inverse) return mul(a, high);
  if (std::abs(high) > std::abs(inverse)) high = std::nextafter(high, 0.0F);
  return fma(a, high, mul(a, static_cast<float>(inverse - high)));
}

}  // namespace

Term negate(Term x) { return step(Op::bit_xor, x, kSign); }
Term magnitude(Term x) { return step(Op::bit_and, x, kMagnitude); }

Term divide(Term a, Term b) {
  if (a.constant<float>() == 1.0F) return recip(b);
  if (const auto divisor = b.constant<float>();
      divisor && std::abs(*divisor) > 0x1p-64F && std::abs(*divisor) < 0x1p64F) {
    return divide_by_constant(a, *divisor);
  }
  // Scale both by a power of two near 1 / sqrt(|b|): the reciprocal is then normal, and the
  // dividend lies between a and the quotient. Its sign makes the divisor negative, which lets a
  // zero quotient keep its own through the correction.
  const Term scale = step(Op::isub, 0xdf000000, step(Op::bit_and, step(Op::sar, b, 1), 0xbf800000));
  a = mul(a, scale);
  b = mul(b, scale);
  const Term inverse = recip(b);
  const Term rough = mul(a, inverse);
  return unless_nan(fma(fma(negate(b), rough, a), inverse, rough), rough);
}

Term sqrt(Term x) {
  const Term inverse = step(Op::rsqrt, x);
  const Term rough = recip(inverse);
  const Term remainder = fma(negate(rough), rough, x);
  return unless_nan(fma(remainder, mul(inverse, 0.5F), rough), rough);
}

Term exp(Term x) {
  const auto [power, excess] = exponential(x);
  return fma(power, excess, power);
}

Term expm1(Term x) {
  // expm1(x) / x, for |x| <= 0.7.
  constexpr std::array kSeries = {1.0F,           0.500000298F,   0.166666552F,   0.0416616686F,
                                  0.00833390187F, 0.00140984391F, 0.000198977126F};
  const auto [power, excess] = exponential(x);
  const Term far = fma(power, excess, sub(power, 1.0F));
  const Term near = mul(x, polynomial(x, kSeries));
  return select(less(magnitude(x), 0.7F), near, far);
}

Term log(Term x) { return mul(step(Op::log2, x), kLn2); }

Term log1p(Term x) {
  const Term sum = add(x, 1.0F);
  const Term lost = sub(x, sub(sum, 1.0F));
  const Term correction = tame(mul(lost, recip(sum)));
  // Negated twice, so that a zero logarithm adds -0 and the sign of a zero `x` survives.
  return fma(sub(0.0F, step(Op::log2, sum)), -kLn2, correction);
}

Term sin(Term x) {
  const Term turns = step(Op::round, half_turns(x));
  return reduced_sine(x, turns, turns, 1);
}

Term cos(Term x) {
  const Term whole = step(Op::floor, half_turns(x));
  return reduced_sine(x, add(whole, 0.5F), whole, -1);
}

Term tanh(Term x) {
  // tanh(x) / x in x^2, for |x| <= 0.6.
  constexpr std::array kSeries = {1.0F, -0.333325982F, 0.133131266F, -0.0522122309F, 0.0156132001F};
  const Term growth = step(Op::exp2, mul(x, 2 * std::numbers::log2e_v<float>));
  const Term far = sub(1.0F, recip(fma(growth, 0.5F, 0.5F)));
  const Term square = mul(x, x);
  const Term near = mul(x, polynomial(square, kSeries));
  return select(less(square, 0.36F), near, far);
}

Term erf(Term x) {
  // erf(x) / x in x^2, for |x| <= 0.75.
  constexpr std::array kNear = {1.12837911F, -0.376119792F, 0.112740539F, -0.026367791F,
                                0.00416477583F};
  // log2(1 - erf(x)) from 0.75 to 4, weighted by the error it leaves in erf. It keeps falling
  // after.
  constexpr std::array kFar = {-0.00147664268F, -1.62074482F,  -0.932002723F,
                               -0.136332065F,   0.0241735708F, -0.00203448092F};
  const Term size = magnitude(x);
  const Term far_size = sub(1.0F, step(Op::exp2, polynomial(size, kFar)));
  const Term far = step(Op::bit_or, far_size, step(Op::bit_and, x, kSign));
  const Term near = mul(x, polynomial(mul(x, x), kNear));
  return select(less(size, 0.75F), near, far);
}

Term pow(Term a, Term b) {
  const std::optional<float> exponent = b.constant<float>();
  if (exponent == 0.0F) return 1.0F;
  if (exponent == 1.0F) return a;
  if (exponent == 2.0F) return mul(a, a);
  if (exponent == 3.0F) return mul(mul(a, a), a);
  if (exponent == 4.0F) return pow(mul(a, a), 2.0F);
  if (exponent == -1.0F || exponent == -2.0F) return pow(recip(a), -*exponent);
  if (exponent == 0.5F) return sqrt(root_base(a));
  if (exponent == -0.5F) return step(Op::rsqrt, root_base(a));
  if (a.constant<float>() == 2.0F) return step(Op::exp2, b);
  return general_pow(a, b);
}

}  // namespace tilery::compiler::lane_math
