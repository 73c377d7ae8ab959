// The graph's real functions against libm in double. Prints the figures of docs/arithmetic.md.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "arch/arithmetic/samples.hpp"
#include "compiler/lanes/evaluator.hpp"

namespace tilery::testing {
namespace {

class Function {
 public:
  explicit Function(MapOp op, const Evaluator::Constants& constants = {})
      : op_(op), evaluator_(op, DType::fp32, DType::fp32, constants) {}

  float operator()(float a, float b = 0) {
    return real_of(evaluator_(bits_of(a), bits_of(b)).value);
  }

  bool faults(float a) { return evaluator_(bits_of(a), 0).fault != arch::FaultCode::none; }

  void report(double ulps) const {
    const Evaluator::Cost cost = evaluator_.cost();
    fmt::print("{}: {} steps, {} cycles, {:.2f} ulp\n", to_string(op_), cost.steps, cost.cycles,
               ulps);
    EXPECT_LE(cost.steps, arch::kLaneProgramLength);
    EXPECT_LE(cost.registers, 10);
  }

 private:
  MapOp op_;
  Evaluator evaluator_;
};

using compiler::kMaxAngle;
constexpr float kSineLimit = 0x1p20F;

struct Unary {
  MapOp op;
  double (*exact)(double);
  double ulps;
  float limit = INFINITY;
};

class UnaryFunction : public ::testing::TestWithParam<Unary> {};

TEST_P(UnaryFunction, IsAccurate) {
  Function function(GetParam().op);
  const WorstError worst =
      worst_error([&](float x) { return function(x); }, GetParam().exact, GetParam().limit);
  function.report(worst.ulps);
  EXPECT_LE(worst.ulps, GetParam().ulps) << worst.argument;
}

INSTANTIATE_TEST_SUITE_P(
    Real, UnaryFunction,
    ::testing::Values(Unary{MapOp::neg, [](double x) { return -x; }, 0},
                      Unary{MapOp::abs, std::fabs, 0}, Unary{MapOp::floor, std::floor, 0},
                      Unary{MapOp::round, std::nearbyint, 0}, Unary{MapOp::sqrt, std::sqrt, 2},
                      Unary{MapOp::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1},
                      Unary{MapOp::exp, std::exp, 2}, Unary{MapOp::expm1, std::expm1, 3},
                      Unary{MapOp::log, std::log, 4}, Unary{MapOp::log1p, std::log1p, 4},
                      Unary{MapOp::sin, std::sin, 3, kSineLimit},
                      Unary{MapOp::cos, std::cos, 3, kSineLimit}, Unary{MapOp::tanh, std::tanh, 4},
                      Unary{MapOp::erf, std::erf, 3}),
    [](const auto& test) { return std::string(to_string(test.param.op)); });

TEST(RealMath, IsExactWhereUsersExpect) {
  EXPECT_EQ(Function(MapOp::exp)(0), 1);
  EXPECT_EQ(Function(MapOp::exp)(-3.4e38F), 0);
  EXPECT_EQ(Function(MapOp::exp)(3.4e38F), INFINITY);
  EXPECT_EQ(Function(MapOp::expm1)(-INFINITY), -1);
  EXPECT_EQ(Function(MapOp::cos)(0), 1);
  EXPECT_EQ(Function(MapOp::cos)(std::numbers::pi_v<float>), -1);
  EXPECT_EQ(Function(MapOp::sin)(std::numbers::pi_v<float> / 2), 1);
  for (const float x : {10.0F, 1e10F, INFINITY}) {
    for (const MapOp op : {MapOp::tanh, MapOp::erf}) {
      EXPECT_EQ(Function(op)(x), 1);
      EXPECT_EQ(Function(op)(-x), -1);
    }
  }
  Function sqrt(MapOp::sqrt);
  for (int n = 1; n <= 4096; ++n) ASSERT_EQ(sqrt(static_cast<float>(n * n)), n);
}

TEST(RealMath, SineAndCosineAreRightUpToTheLargestAngle) {
  std::mt19937 random(1);
  for (const MapOp op : {MapOp::sin, MapOp::cos}) {
    Function function(op);
    for (int i = 0; i < 50000; ++i) {
      const float x = std::uniform_real_distribution(-kMaxAngle, kMaxAngle)(random);
      const double exact = op == MapOp::sin ? std::sin(double{x}) : std::cos(double{x});
      ASSERT_FALSE(function.faults(x)) << x;
      ASSERT_NEAR(function(x), exact, 5e-7) << x;
    }
  }
}

TEST(RealMath, SineAndCosineFaultOnLargerFiniteAngles) {
  for (const MapOp op : {MapOp::sin, MapOp::cos}) {
    Function function(op);
    for (float x = 1.02F * kMaxAngle; std::isfinite(x); x *= 1.01F) {
      ASSERT_TRUE(function.faults(x) && function.faults(-x)) << x;
    }
    for (const float x : {INFINITY, -INFINITY, NAN}) {
      EXPECT_TRUE(std::isnan(function(x)) && !function.faults(x)) << x;
    }
  }
}

TEST(RealMath, TheSineNeverExceedsOne) {
  Function sine(MapOp::sin);
  for (uint32_t bits = bits_of(1.569F); bits < bits_of(1.573F); ++bits) {
    ASSERT_LE(sine(real_of(bits)), 1) << real_of(bits);
  }
}

/// Subnormals included.
float any_size(Samples& samples) {
  const float significand = real_of(samples.real(0, 0));
  return std::ldexp(significand, static_cast<int>(samples.between(-149, 127)));
}

double divide(double a, double b) { return a / b; }

/// The worst error over pairs of corners and pairs from `draw`, with each operand as an input and,
/// more rarely, as a constant.
template <class Draw>
double worst_of_pairs(MapOp op, double (*exact)(double, double), double allowed, Draw draw) {
  Function general(op);
  double worst = 0;
  const auto check = [&](float a, float b, bool constants) {
    const double expected = exact(a, b);
    double ulps = ulp_error(general(a, b), expected);
    if (constants) {
      ulps = std::max({ulps, ulp_error(Function(op, {bits_of(a)})(a, b), expected),
                       ulp_error(Function(op, {std::nullopt, bits_of(b)})(a, b), expected)});
    }
    if (ulps > std::max(worst, allowed))
      ADD_FAILURE() << fmt::format("{} ulp at {}, {}", ulps, a, b);
    worst = std::max(worst, ulps);
  };
  for (const uint32_t a : corners()) {
    for (const uint32_t b : corners()) check(real_of(a), real_of(b), true);
  }
  Samples samples(2);
  const uint64_t count = UINT32_MAX / sweep_step() / 2;
  for (uint64_t i = 0; i < count; ++i) {
    const auto [a, b] = draw(samples);
    check(a, b, i % 64 == 0);
  }
  general.report(worst);
  return worst;
}

TEST(RealMath, DividesOverTheWholeRange) {
  EXPECT_LE(worst_of_pairs(
                MapOp::div, divide, 2.5,
                [](Samples& samples) { return std::pair{any_size(samples), any_size(samples)}; }),
            2.5);
}

TEST(RealMath, RepresentableQuotientsAreExact) {
  Samples samples(3);
  Function general(MapOp::div);
  for (int i = 0; i < 5000; ++i) {
    const float b = real_of(samples.real(-126, 127) & 0xfffff000);
    const float quotient = real_of(samples.real(-70, 127) & 0xfffff000);
    if (!std::isnormal(b * quotient)) continue;
    ASSERT_EQ(general(b * quotient, b), quotient) << b;
    ASSERT_EQ(Function(MapOp::div, {std::nullopt, bits_of(b)})(b * quotient), quotient) << b;
  }
}

TEST(RealMath, PowIsAccurateOverTheWholeRange) {
  EXPECT_LE(worst_of_pairs(MapOp::pow, std::pow, 5,
                           [](Samples& samples) {
                             const float a = samples.one_in(2) ? real_of(samples.real(-1, 0))
                                                               : any_size(samples);
                             const double power =
                                 static_cast<double>(samples.between(-1550000, 1300000)) / 1e4;
                             const auto b = static_cast<float>(power / std::log2(std::abs(a)));
                             return std::pair{a, a < 0 ? std::round(b) : b};
                           }),
            5);
}

TEST(RealMath, PowIsExactOnPowersOfTwo) {
  Function pow(MapOp::pow);
  for (int n = -155; n <= 130; ++n) {
    EXPECT_EQ(pow(-2, static_cast<float>(n)), static_cast<float>(std::pow(-2, n))) << n;
  }
}

TEST(RealMath, ConstantsShortenPrograms) {
  const auto steps = [](MapOp op, float b) {
    return Evaluator(op, DType::fp32, DType::fp32, {std::nullopt, bits_of(b)}).cost().steps;
  };
  EXPECT_EQ(steps(MapOp::div, 8), 1);
  EXPECT_EQ(steps(MapOp::div, 768), 2);
  EXPECT_EQ(steps(MapOp::pow, 3), 2);
  for (const float b : {2.0F, 3.0F, 4.0F, -1.0F, -2.0F, 0.5F, -0.5F, 1.5F, 7.0F}) {
    Function function(MapOp::pow, {std::nullopt, bits_of(b)});
    const WorstError worst = worst_error([&](float x) { return function(x); },
                                         [&](double x) { return std::pow(x, double{b}); });
    function.report(worst.ulps);
    EXPECT_LE(worst.ulps, 4) << worst.argument << " to the " << b;
  }
}

TEST(RealMath, SimpleOperationsMatchTheHostAndDoNotRound) {
  const auto run = [](MapOp op, float a, float b) {
    return Evaluator(op, DType::bf16, DType::bf16)(bits_of(a), bits_of(b)).value;
  };
  for (const float a : {-3.0F, 0x1p-12F, 1.0F, NAN}) {
    for (const float b : {1.0F, 129.0F}) {
      for (const auto& [op, expected] :
           std::initializer_list<std::pair<MapOp, uint32_t>>{{MapOp::add, bits_of(a + b)},
                                                             {MapOp::sub, bits_of(a - b)},
                                                             {MapOp::mul, bits_of(a * b)},
                                                             {MapOp::min, bits_of(std::min(a, b))},
                                                             {MapOp::max, bits_of(std::max(a, b))},
                                                             {MapOp::eq, a == b},
                                                             {MapOp::ne, a != b},
                                                             {MapOp::lt, a < b},
                                                             {MapOp::le, a <= b}}) {
        EXPECT_EQ(run(op, a, b), expected) << to_string(op) << ' ' << a << ' ' << b;
      }
    }
  }
}

}  // namespace
}  // namespace tilery::testing
