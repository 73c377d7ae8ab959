// Integer operations and casts against 128-bit arithmetic.
#include <gtest/gtest.h>

#include "arch/arithmetic/samples.hpp"
#include "compiler/lanes/evaluator.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::testing {
namespace {

using arch::FaultCode;
using Exact = __int128_t;

constexpr std::array kIntegers = {DType::int64, DType::int32, DType::int16, DType::int8,
                                  DType::uint8};

/// The nearest thing to `x` that a lane of `type` can hold.
int32_t held(Exact x, DType type) {
  switch (type) {
    case DType::boolean: return x != 0 ? 1 : 0;
    case DType::uint8: return static_cast<uint8_t>(x);
    case DType::int8: return static_cast<int8_t>(x);
    case DType::int16: return static_cast<int16_t>(x);
    default: return static_cast<int32_t>(x);
  }
}

std::set<int32_t> values_of(DType type) {
  std::set<int32_t> values;
  for (const int64_t x : {0, 1, 2, 3, 7, 8, 16, 30, 31, 32, 63, 64, 127, 641, 32767, 46341, 1 << 30,
                          1234567891, INT32_MAX}) {
    values.insert({held(x, type), held(-x, type), held(-x - 1, type)});
  }
  return values;
}

Exact exact(MapOp op, Exact a, Exact b, int width) {
  const bool in_width = b >= 0 && b < width;
  switch (op) {
    case MapOp::neg: return -a;
    case MapOp::abs: return a < 0 ? -a : a;
    case MapOp::bit_not: return ~a;
    case MapOp::add: return a + b;
    case MapOp::sub: return a - b;
    case MapOp::mul: return a * b;
    case MapOp::div: return a / b;
    case MapOp::rem: return a % b;
    case MapOp::min: return std::min(a, b);
    case MapOp::max: return std::max(a, b);
    case MapOp::bit_and: return a & b;
    case MapOp::bit_or: return a | b;
    case MapOp::bit_xor: return a ^ b;
    case MapOp::shift_left: return in_width ? a << b : 0;
    case MapOp::shift_right: return a >> (in_width ? b : width);
    case MapOp::eq: return a == b;
    case MapOp::ne: return a != b;
    case MapOp::lt: return a < b;
    default: return a <= b;
  }
}

/// An int64 that does not fit must fault, and every other type wraps.
bool agrees(arch::LaneResult result, Exact expected, DType type) {
  if (type == DType::int64 && held(expected, type) != expected) {
    return result.fault == FaultCode::integer_overflow;
  }
  return result.fault == FaultCode::none &&
         static_cast<int32_t>(result.value) == held(expected, type);
}

void check_operation(MapOp op, DType type) {
  const int width = 8 * static_cast<int>(dtype_bytes(type));
  const std::set<int32_t> values = values_of(type);
  Evaluator general(op, type, type);
  for (const int32_t b : values) {
    Evaluator constant(op, type, type, {std::nullopt, b});
    Evaluator folded(op, type, type, {b, b});
    const auto right = [&](arch::LaneResult result, int32_t a) {
      const bool by_zero = b == 0 && (op == MapOp::div || op == MapOp::rem);
      return by_zero ? result.fault == FaultCode::divide_by_zero
                     : agrees(result, exact(op, a, b, width), type);
    };
    for (const int32_t a : values) {
      ASSERT_TRUE(right(general(a, b), a) && right(constant(a, b), a) && right(folded(b, b), b))
          << to_string(op) << ' ' << to_string(type) << ' ' << a << ' ' << b;
    }
  }
}

TEST(IntegerMath, WrapsOrFaultsByType) {
  using enum MapOp;
  for (const MapOp op : {neg, abs, bit_not, add, sub, mul, div, rem, min, max, bit_and, bit_or,
                         bit_xor, shift_left, shift_right, eq, ne, lt, le}) {
    for (const DType type : kIntegers) check_operation(op, type);
  }
  for (const MapOp op : {min, max, bit_and, bit_or, bit_xor, eq, ne, lt, le}) {
    check_operation(op, DType::boolean);
  }
}

TEST(IntegerMath, DividesByAnyConstant) {
  Samples samples(4);
  for (int i = 0; i < 3000; ++i) {
    const int64_t b = samples.between(2, (int64_t{1} << samples.between(2, 31)) - 1);
    Evaluator divide(MapOp::div, DType::int32, DType::int32, {std::nullopt, b});
    const int64_t last = INT32_MAX / b * b;
    for (const int64_t a : {last, last - 1, 1 - last, int64_t{INT32_MIN}}) {
      ASSERT_TRUE(agrees(divide(a), a / b, DType::int32)) << a << " / " << b;
    }
  }
}

TEST(IntegerMath, NotsSelectsAndBitcasts) {
  Evaluator logical_not(MapOp::bit_not, DType::boolean, DType::boolean);
  EXPECT_EQ(logical_not(0).value, 1U);
  EXPECT_EQ(logical_not(1).value, 0U);
  Evaluator select(MapOp::select, DType::fp32, DType::fp32);
  EXPECT_EQ(select(1, 5, 6).value, 5U);
  EXPECT_EQ(select(0, 5, 6).value, 6U);
  EXPECT_EQ(Evaluator(MapOp::bitcast, DType::int32, DType::fp32)(0xff800001).value, 0xff800001);
  EXPECT_THROW(Evaluator(MapOp::exp, DType::int32, DType::int32), Error);
}

TEST(Casts, FromIntegers) {
  for (const DType from : kIntegers) {
    for (const int32_t a : values_of(from)) {
      const auto cast = [&](DType to) { return Evaluator(MapOp::cast, from, to)(a); };
      for (const DType to : kIntegers) EXPECT_TRUE(agrees(cast(to), a, to)) << a << to_string(to);
      EXPECT_TRUE(agrees(cast(DType::boolean), a, DType::boolean)) << a;
      EXPECT_EQ(real_of(cast(DType::fp32).value), static_cast<float>(a));
    }
  }
  EXPECT_EQ(Evaluator(MapOp::cast, DType::int16, DType::bf16)(259).value, bits_of(260));
  EXPECT_EQ(Evaluator(MapOp::cast, DType::int32, DType::fp16)(70000).value, bits_of(INFINITY));
  EXPECT_EQ(Evaluator(MapOp::cast, DType::boolean, DType::fp16)(1).value, bits_of(1));
}

TEST(Casts, FromReals) {
  const auto cast = [](float x, DType to) {
    return Evaluator(MapOp::cast, DType::bf16, to)(bits_of(x));
  };
  for (const float x : {0.0F, -0.9F, 2.7F, -2.7F, 300.5F, -0x1p31F, 0x1.fffffep30F}) {
    for (const DType to : kIntegers)
      EXPECT_TRUE(agrees(cast(x, to), static_cast<Exact>(x), to)) << x;
  }
  for (const float x : {0x1p31F, -0x1.000002p31F, INFINITY, -INFINITY, NAN}) {
    EXPECT_EQ(cast(x, DType::int64).fault, FaultCode::integer_overflow) << x;
    EXPECT_EQ(cast(x, DType::int32).fault, FaultCode::none) << x;
    EXPECT_EQ(cast(x, DType::boolean).value, 1U) << x;
  }
  EXPECT_EQ(cast(-0.0F, DType::boolean).value, 0U);
  EXPECT_EQ(cast(259, DType::bf16).value, bits_of(260));
  EXPECT_EQ(cast(2051, DType::fp16).value, bits_of(2052));
  EXPECT_EQ(cast(2051, DType::fp32).value, bits_of(2051));
}

}  // namespace
}  // namespace tilery::testing
