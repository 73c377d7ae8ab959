// Highway compiles this file once for each instruction set.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd.cpp"

#include "cpu/simd.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tilery/arch/error.hpp"

// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tilery::cpu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<double> kDoubles;
constexpr hn::Rebind<float, hn::ScalableTag<double>> kFloatPerDouble;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

// Products

// The most sums that stay in registers, in rows and in vectors along a row.
constexpr int kMaxRows = 6;
constexpr int kMaxVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_block(const Product& product, int64_t row, int64_t column) {
  const int64_t row_step = product.lhs.row_step;
  const float* lhs = product.lhs.data + row * row_step;
  Floats sums[kRows * kVectors];
#pragma GCC unroll 24
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  for (int64_t k = 0; k < product.depth; ++k, lhs += product.lhs.column_step) {
    __builtin_prefetch(lhs + (kRows + (k & 7)) * row_step, 0, 2);  // the next rows, by turns
    const float* const rhs = product.rhs[k].data() + column;
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(kFloats, lhs[i / kVectors * row_step]),
                           hn::Load(kFloats, rhs + i % kVectors * kLanes), sums[i]);
    }
  }
  Row stored[kRows];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::Store(sums[i], kFloats, &stored[i / kVectors][i % kVectors * kLanes]);
  }
  const bool is_first = product.is_first;
  for (int i = 0; i < kRows; ++i) {
    double* const totals = product.totals[row + i].data() + column;
    for (size_t j = 0; j < kVectors * kLanes; j += hn::Lanes(kDoubles)) {
      const Doubles sum = hn::PromoteTo(kDoubles, hn::Load(kFloatPerDouble, &stored[i][j]));
      hn::Store(is_first ? sum : hn::Add(sum, hn::Load(kDoubles, totals + j)), kDoubles,
                totals + j);
    }
  }
}

// The columns from `column` on, in the widest blocks that they fill.
template <int kRows, int kVectors = kMaxVectors>
void multiply_rows(const Product& product, int64_t row, int64_t column = 0) {
  for (; product.columns - column > (kVectors - 1) * kLanes; column += kVectors * kLanes) {
    multiply_block<kRows, kVectors>(product, row, column);
  }
  if constexpr (kVectors > 1) multiply_rows<kRows, kVectors - 1>(product, row, column);
}

void multiply(const Product& product) {
  int64_t row = 0;
  for (; row + kMaxRows <= product.rows; row += kMaxRows) multiply_rows<kMaxRows>(product, row);
  for (; row + 2 <= product.rows; row += 2) multiply_rows<2>(product, row);
  if (row < product.rows) multiply_rows<1>(product, row);
}

// Functions, in double precision

// Beyond this, erf rounds to 1 in fp32.
constexpr double kErfLimit = 4;
using ErfSeries = std::array<double, 24>;

// The Chebyshev series of erf(x) / x in t = 2 (x / limit)^2 - 1, good to one part in 10^12.
ErfSeries fit_erf() {
  ErfSeries series{};
  const auto terms = static_cast<double>(series.size());
  for (size_t node = 0; node < series.size(); ++node) {
    const double angle = std::numbers::pi * (node + 0.5) / terms;
    const double x = kErfLimit * std::cos(angle / 2);
    for (size_t n = 0; n < series.size(); ++n) {
      series[n] += (n == 0 ? 1 : 2) / terms * std::erf(x) / x * std::cos(n * angle);
    }
  }
  return series;
}

HWY_INLINE Doubles clamped(Doubles x, double limit) {
  return hn::Min(hn::Max(x, hn::Set(kDoubles, -limit)), hn::Set(kDoubles, limit));
}

// Highway's own `DemoteTo` gives the greatest float, not infinity, on its portable targets.
HWY_INLINE auto narrowed(Doubles x) {
  constexpr size_t kCount = hn::MaxLanes(kDoubles);
  double wide[kCount];
  float narrow[kCount];
  hn::StoreU(x, kDoubles, wide);
  for (size_t i = 0; i < kCount; ++i) narrow[i] = static_cast<float>(wide[i]);
  return hn::LoadU(kFloatPerDouble, narrow);
}

// Clenshaw's recurrence.
HWY_INLINE Doubles erf_of(Doubles unclamped, const ErfSeries& series) {
  const Doubles x = clamped(unclamped, kErfLimit);
  const Doubles t = hn::MulAdd(hn::Mul(x, x), hn::Set(kDoubles, 2 / (kErfLimit * kErfLimit)),
                               hn::Set(kDoubles, -1));
  Doubles last = hn::Zero(kDoubles);
  Doubles before = last;
#pragma GCC unroll 24
  for (size_t n = series.size() - 1; n > 0; --n) {
    const Doubles next =
        hn::MulAdd(hn::Add(t, t), last, hn::Sub(hn::Set(kDoubles, series[n]), before));
    before = last;
    last = next;
  }
  return hn::Mul(x, hn::MulAdd(t, last, hn::Sub(hn::Set(kDoubles, series[0]), before)));
}

// Elementwise operations

// NaN if either is; -0 is less than +0.
template <typename Vector>
HWY_INLINE Vector lesser(Vector a, Vector b) {
  const Vector ordered = hn::IfThenElse(hn::Eq(a, b), hn::Or(a, b), hn::Min(a, b));
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), hn::Add(a, b), ordered);
}
template <typename Vector>
HWY_INLINE Vector greater(Vector a, Vector b) {
  const Vector ordered = hn::IfThenElse(hn::Eq(a, b), hn::And(a, b), hn::Max(a, b));
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), hn::Add(a, b), ordered);
}

template <typename Tag, typename Number, typename Function>
HWY_NOINLINE void each(Tag tag, const Number* a, const Number* b, int64_t count, Number* to,
                       const Function& function) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  for (; count >= kStep; count -= kStep, a += kStep, b += kStep, to += kStep) {
    hn::StoreU(function(hn::LoadU(tag, a), hn::LoadU(tag, b)), tag, to);
  }
  if (count == 0) return;
  Number last_a[kStep] = {};
  Number last_b[kStep] = {};
  std::copy_n(a, count, last_a);
  std::copy_n(b, count, last_b);
  hn::StoreU(function(hn::LoadU(tag, last_a), hn::LoadU(tag, last_b)), tag, last_a);
  std::copy_n(last_a, count, to);
}

// Bodies of a `case`. The first computes `expression` of `x` and `y` in their own type; the second
// computes it of `x` widened to doubles, and passes NaN through. The expression sees 0 for NaN,
// which Highway's functions would convert to an integer.
#define TILERY_EACH(tag, expression) \
  return each(tag, a, b, count, to, [](auto x, auto y) HWY_ATTR { return expression; })
#define TILERY_EACH_IN_DOUBLES(expression)                                        \
  return each(kFloatPerDouble, a, b, count, to, [&](auto narrow, auto) HWY_ATTR { \
    const Doubles wide = hn::PromoteTo(kDoubles, narrow);                         \
    const Doubles x = hn::IfThenZeroElse(hn::IsNaN(wide), wide);                  \
    return narrowed(hn::IfThenElse(hn::IsNaN(wide), wide, expression));           \
  })

// The four arithmetic operations round in fp32 just as they would by way of a double.
void map(MapOp op, const float* a, const float* b, int64_t count, float* to) {
  constexpr double kExpLimit = 110;  // fp32 has underflowed, or overflowed, by here
  switch (op) {
    case MapOp::add: TILERY_EACH(kFloats, hn::Add(x, y));
    case MapOp::sub: TILERY_EACH(kFloats, hn::Sub(x, y));
    case MapOp::mul: TILERY_EACH(kFloats, hn::Mul(x, y));
    case MapOp::div: TILERY_EACH(kFloats, hn::Div(x, y));
    case MapOp::min: TILERY_EACH(kFloats, lesser(x, y));
    case MapOp::max: TILERY_EACH(kFloats, greater(x, y));
    case MapOp::exp: TILERY_EACH_IN_DOUBLES(hn::Exp(kDoubles, clamped(x, kExpLimit)));
    case MapOp::tanh: TILERY_EACH_IN_DOUBLES(hn::Tanh(kDoubles, x));
    case MapOp::erf: {
      static const ErfSeries kSeries = fit_erf();
      const ErfSeries& series = kSeries;
      TILERY_EACH_IN_DOUBLES(erf_of(x, series));
    }
    default: throw Error("the CPU target has no vector loop for this operation");
  }
}

void combine(ReduceOp op, double* to, const double* b, int64_t count) {
  const double* const a = to;
  switch (op) {
    case ReduceOp::sum: TILERY_EACH(kDoubles, hn::Add(x, y));
    case ReduceOp::max: TILERY_EACH(kDoubles, greater(x, y));
    case ReduceOp::min: TILERY_EACH(kDoubles, lesser(x, y));
  }
}

#undef TILERY_EACH
#undef TILERY_EACH_IN_DOUBLES

}  // namespace
}  // namespace tilery::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilery::cpu::simd {

HWY_EXPORT(multiply);
HWY_EXPORT(map);
HWY_EXPORT(combine);

void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

bool has_map(MapOp op) {
  using enum MapOp;
  constexpr std::array kOps = {add, sub, mul, div, min, max, exp, tanh, erf};
  return std::ranges::find(kOps, op) != kOps.end();
}

void map(MapOp op, const float* a, const float* b, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(map)(op, a, b, count, to);
}

void combine(ReduceOp op, double* totals, const double* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(combine)(op, totals, values, count);
}

}  // namespace tilery::cpu::simd
#endif
