#include <cmath>
#include <limits>
#include <numbers>

#include "fails_with.hpp"
#include "sdk/cpu/harness.hpp"

namespace tilery::cpu {
namespace {

using enum MapOp;
using testing::ElementsAre;
using testing::IsNan;
using Halves = std::vector<uint16_t>;
using MapTest = CpuTest;

constexpr int32_t kMin32 = std::numeric_limits<int32_t>::min();
constexpr int32_t kMax32 = std::numeric_limits<int32_t>::max();
constexpr int64_t kMin64 = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax64 = std::numeric_limits<int64_t>::max();

TEST_F(MapTest, RealFunctions) {
  struct Case {
    MapOp op;
    float in, out;
  };
  constexpr float kPi = std::numbers::pi_v<float>;
  for (const auto [op, in, out] : std::vector<Case>{{neg, 2, -2},
                                                    {MapOp::abs, -3, 3},
                                                    {MapOp::floor, -1.5, -2},
                                                    {MapOp::round, 2.5, 2},
                                                    {MapOp::round, -3.5, -4},
                                                    {MapOp::sqrt, 6.25, 2.5},
                                                    {rsqrt, 16, 0.25},
                                                    {MapOp::exp, 1, 2.7182818},
                                                    {MapOp::expm1, 1e-20, 1e-20},
                                                    {MapOp::log, 2, 0.69314718},
                                                    {MapOp::log1p, 1e-20, 1e-20},
                                                    {MapOp::sin, kPi / 6, 0.5},
                                                    {MapOp::cos, kPi / 3, 0.5},
                                                    {MapOp::tanh, 0.69314718, 0.6},
                                                    {MapOp::erf, 1, 0.84270079}}) {
    EXPECT_FLOAT_EQ(run(graph.map(op, {floats({in})}))[0], out) << to_string(op);
  }
}

TEST_F(MapTest, FloatArithmetic) {
  const std::vector operands = {floats({6, -2, 1}), floats({2, 3, 0})};
  EXPECT_EQ(run(graph.map(add, operands)), (Floats{8, 1, 1}));
  EXPECT_EQ(run(graph.map(sub, operands)), (Floats{4, -5, 1}));
  EXPECT_EQ(run(graph.map(mul, operands)), (Floats{12, -6, 0}));
  EXPECT_EQ(run(graph.map(MapOp::div, operands)), (Floats{3, -2.0F / 3, INFINITY}));
  EXPECT_EQ(run(graph.map(MapOp::pow, operands)), (Floats{36, -8, 1}));
}

TEST_F(MapTest, ComparesNanAndZeros) {
  const std::vector operands = {floats({NAN, 1, 0, -0.0, 1}), floats({1, NAN, -0.0, 0, 2})};
  const Floats least = run(graph.map(min, operands));
  const Floats most = run(graph.map(max, operands));
  EXPECT_THAT(least, ElementsAre(IsNan(), IsNan(), 0, 0, 1));
  EXPECT_THAT(most, ElementsAre(IsNan(), IsNan(), 0, 0, 2));
  EXPECT_TRUE(std::signbit(least[2]) && std::signbit(least[3]));
  EXPECT_FALSE(std::signbit(most[2]) || std::signbit(most[3]));
  EXPECT_EQ(run<uint8_t>(graph.map(eq, operands)), (Bytes{0, 0, 1, 1, 0}));
  EXPECT_EQ(run<uint8_t>(graph.map(ne, operands)), (Bytes{1, 1, 0, 0, 1}));
  EXPECT_EQ(run<uint8_t>(graph.map(lt, operands)), (Bytes{0, 0, 0, 0, 1}));
  EXPECT_EQ(run<uint8_t>(graph.map(le, operands)), (Bytes{0, 0, 1, 1, 1}));
}

TEST_F(MapTest, IntegersWrap) {
  const std::vector wide = {longs({kMin64, kMax64, -7}), longs({-1, 2, 2})};
  EXPECT_EQ(run<int64_t>(graph.map(add, wide)), (Longs{kMax64, kMin64 + 1, -5}));
  EXPECT_EQ(run<int64_t>(graph.map(sub, wide)), (Longs{kMin64 + 1, kMax64 - 2, -9}));
  EXPECT_EQ(run<int64_t>(graph.map(mul, wide)), (Longs{kMin64, -2, -14}));
  EXPECT_EQ(run<int64_t>(graph.map(MapOp::div, wide)), (Longs{kMin64, kMax64 / 2, -3}));
  EXPECT_EQ(run<int64_t>(graph.map(rem, wide)), (Longs{0, 1, -1}));
  EXPECT_EQ(run<int64_t>(graph.map(neg, {wide[0]})), (Longs{kMin64, -kMax64, 7}));
  EXPECT_EQ(run<int64_t>(graph.map(MapOp::abs, {wide[0]})), (Longs{kMin64, kMax64, 7}));
  EXPECT_EQ(run<int32_t>(graph.map(MapOp::div, {ints({kMin32}), ints({-1})})), Ints{kMin32});
  const Value byte = given(DType::uint8, {1}, Bytes{200});
  EXPECT_EQ(run<uint8_t>(graph.map(add, {byte, byte})), Bytes{144});
}

TEST_F(MapTest, DivisionByZeroIsAnErrorOnlyWhereItIsUsed) {
  graph.set_source("router");
  const std::vector operands = {ints({1, 1}), ints({1, 0})};
  EXPECT_FAILS(run<int32_t>(graph.map(MapOp::div, operands)),
               "integer division by zero, while computing %2 (int32[2]) in router");
  EXPECT_FAILS(run<int32_t>(graph.map(rem, operands)), "division by zero");
  EXPECT_EQ(run<int32_t>(graph.map(add, operands)), (Ints{2, 1}));
}

TEST_F(MapTest, Bits) {
  const std::vector pair = {ints({12}), ints({10})};
  EXPECT_EQ(run<int32_t>(graph.map(bit_and, pair)), Ints{8});
  EXPECT_EQ(run<int32_t>(graph.map(bit_or, pair)), Ints{14});
  EXPECT_EQ(run<int32_t>(graph.map(bit_xor, pair)), Ints{6});
  EXPECT_EQ(run<int32_t>(graph.map(bit_not, {pair[0]})), Ints{-13});
  const std::vector shifts = {ints({-8, 1, -8, 8, -8}), ints({1, 31, 32, -1, 64})};
  EXPECT_EQ(run<int32_t>(graph.map(shift_left, shifts)), (Ints{-16, kMin32, 0, 0, 0}));
  EXPECT_EQ(run<int32_t>(graph.map(shift_right, shifts)), (Ints{-4, 0, -1, 0, -1}));
  const Value bytes = given(DType::uint8, {2}, Bytes{255, 7});
  EXPECT_EQ(run<uint8_t>(graph.map(shift_right, {bytes, bytes})), (Bytes{0, 0}));
  EXPECT_EQ(run<int32_t>(graph.bitcast(floats({1}), DType::int32)), Ints{0x3f800000});
}

TEST_F(MapTest, Booleans) {
  const Value flags = given(DType::boolean, {3}, Bytes{0, 1, 255});
  EXPECT_EQ(run<uint8_t>(graph.map(bit_not, {flags})), (Bytes{1, 0, 0}));
  EXPECT_EQ(run(graph.map(MapOp::select, {flags, floats({NAN, 2, 3}), floats({4, 5, NAN})})),
            (Floats{4, 2, 3}));
  EXPECT_EQ(run<uint8_t>(graph.cast(floats({-0.0, 0.25, NAN}), DType::boolean)), (Bytes{0, 1, 1}));
  EXPECT_EQ(run<uint8_t>(graph.cast(ints({256, 0}), DType::boolean)), (Bytes{1, 0}));
}

TEST_F(MapTest, CastsFloatsToIntegers) {
  const Value x = floats({-2.9, 300.5, NAN, 1e30, -INFINITY});
  EXPECT_EQ(run<int64_t>(graph.cast(x, DType::int64)), (Longs{-2, 300, 0, kMax64, kMin64}));
  EXPECT_EQ(run<int32_t>(graph.cast(x, DType::int32)), (Ints{-2, 300, 0, kMax32, kMin32}));
  EXPECT_EQ(run<uint8_t>(graph.cast(x, DType::uint8)), (Bytes{254, 44, 0, 255, 0}));
}

TEST_F(MapTest, CastsALargeIntegerWithOneRounding) {
  // Just above halfway between two floats, by less than a double can hold.
  const Value x = longs({(int64_t{1} << 60) + (int64_t{1} << 36) + 1});
  EXPECT_EQ(run(graph.cast(x, DType::fp32)), Floats{0x1p60F + 0x1p37F});
}

TEST_F(MapTest, RoundsToHalvesWithTiesToEven) {
  const Value brain = floats({1 + 0x1p-8F, 1 + 0x3p-8F, -0.0, 3.4e38, NAN});
  EXPECT_EQ(run<uint16_t>(graph.cast(brain, DType::bf16)),
            (Halves{0x3f80, 0x3f82, 0x8000, 0x7f80, 0x7fc0}));
  const Value half =
      floats({1 + 0x1p-11F, 1 + 0x3p-11F, 65519, -65520, 1e9, 0x1p-25F, 0x3p-25F, 0x7ffp-25F, NAN});
  EXPECT_EQ(run<uint16_t>(graph.cast(half, DType::fp16)),
            (Halves{0x3c00, 0x3c02, 0x7bff, 0xfc00, 0x7c00, 0, 2, 0x0400, 0x7e00}));
}

TEST_F(MapTest, EveryFiniteFp16HasItsValueAndComesBack) {
  Halves bits(0x7c00);
  std::iota(bits.begin(), bits.end(), 0);
  const Value wide = graph.cast(given(DType::fp16, {0x7c00}, bits), DType::fp32);
  const Floats values = run(wide);
  for (const int code : bits) {
    const int exponent = code / 1024;
    const int digits = code % 1024 + (exponent > 0 ? 1024 : 0);
    ASSERT_EQ(values[code], std::ldexp(digits, std::max(exponent, 1) - 25));
  }
  EXPECT_EQ(run<uint16_t>(graph.cast(wide, DType::fp16)), bits);
  const Value special = given(DType::fp16, {3}, Halves{0xfc00, 0x7c01, 0xc000});
  EXPECT_THAT(run(graph.cast(special, DType::fp32)), ElementsAre(-INFINITY, IsNan(), -2));
}

TEST_F(MapTest, TakesRepeatedAndTransposedOperands) {
  const Value column = graph.broadcast(counting({2, 1}), {2, 3});
  const Value squares = graph.map(mul, {column, column});
  EXPECT_EQ(run(squares), (Floats{1, 1, 1, 4, 4, 4}));
  EXPECT_EQ(run(graph.map(add, {squares, graph.permute(counting({3, 2}), {1, 0})})),
            (Floats{2, 4, 6, 6, 8, 10}));
  EXPECT_EQ(run(graph.map(neg, {counting({})})), Floats{-1});
  EXPECT_EQ(run(graph.map(neg, {counting({2, 0})})), Floats{});
}

}  // namespace
}  // namespace tilery::cpu
