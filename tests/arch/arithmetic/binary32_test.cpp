// The integer-only fp32 arithmetic against the host's floating point and libm.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cfenv>

#include "arch/arithmetic/samples.hpp"
#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/arithmetic_tables.hpp"

namespace tilery::testing {
namespace {

namespace binary32 = arch::binary32;
using arch::LaneOp;

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? x * 0 : x; }
uint32_t result(float x) { return std::isnan(x) ? binary32::kNan : bits_of(x); }
uint32_t run(LaneOp op, uint32_t a, uint32_t b = 0) { return arch::lane_op(op, a, b).value; }
float run_real(LaneOp op, float x) { return real_of(run(op, bits_of(x))); }

uint32_t host_flushing_fma(float a, float b, float c) {
  a = flushed(a);
  b = flushed(b);
  c = flushed(c);
  const float sum = std::fma(a, b, c);
  if (std::abs(sum) != 0x1p-126F) return result(flushed(sum));
  // The host may have rounded a subnormal up, with fewer than 24 bits. Doubling shows whether it
  // did.
  const float twice =
      std::abs(a) < std::abs(b) ? std::fma(2 * a, b, 2 * c) : std::fma(a, 2 * b, 2 * c);
  return result(std::abs(twice) < 0x1p-125F ? sum * 0 : sum);
}

TEST(Binary32, FmaMatchesTheHost) {
  Samples samples(1);
  for (int i = 0; i < 400000; ++i) {
    const uint32_t a = samples.awkward();
    const uint32_t b = samples.awkward();
    const uint32_t cancelling = bits_of(-real_of(a) * real_of(b)) + samples.between(-2, 2);
    const uint32_t c = samples.one_in(4) ? cancelling : samples.awkward();
    ASSERT_EQ(binary32::fma(a, b, c), result(std::fma(real_of(a), real_of(b), real_of(c))))
        << std::hex << a << ' ' << b << ' ' << c;
    ASSERT_EQ(binary32::flushing_fma(a, b, c),
              host_flushing_fma(real_of(a), real_of(b), real_of(c)))
        << std::hex << a << ' ' << b << ' ' << c;
  }
}

TEST(Binary32, TheArraysFlushAfterRounding) {
  // (1 - 2^-46) * 2^-126 rounds up to the least normal; (1 - 2^-24) * 2^-126 has 24 bits and stays.
  EXPECT_EQ(binary32::flushing_fma(0x3f7ffffe, 0x00800001, 0), binary32::kMinNormal);
  EXPECT_EQ(binary32::flushing_fma(0x3f7fffff, 0x00800000, 0), 0U);
  EXPECT_EQ(arch::add_pass(arch::Type::fp32, 0x80c00000, 0x00800000), binary32::kSign);
}

TEST(Binary32, PairsOfCornersMatchTheHost) {
  for (const uint32_t a : corners()) {
    for (const uint32_t b : corners()) {
      const float x = real_of(a);
      const float y = real_of(b);
      const bool first_is_less = x == y ? std::signbit(x) : x < y;
      const bool unordered = std::isunordered(x, y);
      for (const auto& [op, expected] : std::initializer_list<std::pair<LaneOp, uint32_t>>{
               {LaneOp::fadd, result(x + y)},
               {LaneOp::fsub, result(x - y)},
               {LaneOp::fmul, result(x * y)},
               {LaneOp::fmin, result(unordered       ? NAN
                                     : first_is_less ? x
                                                     : y)},
               {LaneOp::fmax, result(unordered       ? NAN
                                     : first_is_less ? y
                                                     : x)},
               {LaneOp::feq, x == y},
               {LaneOp::flt, x < y},
               {LaneOp::fle, x <= y}}) {
        ASSERT_EQ(run(op, a, b), expected) << int(op) << std::hex << ' ' << a << ' ' << b;
      }
    }
  }
}

TEST(Binary32, RoundingAndIntegersMatchTheHost) {
  Samples samples(2);
  for (int i = 0; i < 100000; ++i) {
    const uint32_t a = samples.awkward();
    const float x = real_of(a);
    const double clamped = std::isnan(x) ? 0 : std::clamp<double>(x, INT32_MIN, INT32_MAX);
    ASSERT_EQ(run(LaneOp::floor, a), result(std::floor(x))) << x;
    ASSERT_EQ(run(LaneOp::round, a), result(std::nearbyint(x))) << x;
    ASSERT_EQ(run(LaneOp::to_float, a), bits_of(static_cast<float>(static_cast<int32_t>(a)))) << a;
    ASSERT_EQ(static_cast<int32_t>(run(LaneOp::to_int, a)), static_cast<int32_t>(clamped)) << x;
  }
}

/// Every value converts back to itself, and each midpoint goes to the even neighbour.
void check_narrow_format(uint32_t (*widen)(uint16_t), uint16_t (*narrow)(uint32_t),
                         int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const auto value = [&](int code) {
    const int field = code >> fraction_bits;
    const int significand = code - (std::max(field - 1, 0) << fraction_bits);
    return std::ldexp(significand, std::max(field, 1) - bias - fraction_bits);
  };
  const int infinity = (2 * bias + 1) << fraction_bits;
  for (int code = 0; code < infinity; ++code) {
    const uint32_t exact = bits_of(static_cast<float>(value(code)));
    const uint32_t middle = bits_of(static_cast<float>((value(code) + value(code + 1)) / 2));
    ASSERT_EQ(widen(code), exact);
    ASSERT_EQ(widen(code | 0x8000), exact | binary32::kSign);
    ASSERT_EQ(narrow(exact | binary32::kSign), code | 0x8000);
    ASSERT_EQ(narrow(middle - 1), code);
    ASSERT_EQ(narrow(middle), code + code % 2);
    ASSERT_EQ(narrow(middle + 1), code + 1);
  }
  EXPECT_EQ(widen(infinity), binary32::kInfinity);
  EXPECT_EQ(narrow(binary32::kInfinity), infinity);
  EXPECT_EQ(widen(narrow(0xff800001)), binary32::kNan);
}

TEST(Binary32, ConvertsEveryBf16) {
  check_narrow_format(binary32::from_bf16, binary32::to_bf16, 7);
}
TEST(Binary32, ConvertsEveryFp16) {
  static constexpr arch::SmallFloat kFormat = arch::small_float(arch::Type::fp16);
  check_narrow_format(
      [](uint16_t code) { return binary32::from_small(kFormat, code); },
      [](uint32_t a) { return static_cast<uint16_t>(binary32::to_small(kFormat, a)); }, 10);
}

TEST(Tables, AreAccurate) {
  struct Case {
    LaneOp op;
    double (*exact)(double);
    double ulps;
  };
  for (const Case& c : {Case{LaneOp::exp2, [](double x) { return std::exp2(x); }, 1.2},
                        Case{LaneOp::log2, [](double x) { return std::log2(x); }, 2.5},
                        Case{LaneOp::recip, [](double x) { return 1 / x; }, 0.7},
                        Case{LaneOp::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1.0}}) {
    const WorstError worst = worst_error([&](float x) { return run_real(c.op, x); }, c.exact);
    fmt::print("{}: {:.2f} ulp\n", arch::lane_ops()[size_t(c.op)].name, worst.ulps);
    EXPECT_LE(worst.ulps, c.ulps) << worst.argument;
  }
}

TEST(Tables, AreExactAtPowersOfTwo) {
  for (int n = -149; n <= 127; ++n) {
    const float power = std::ldexp(1.0F, n);
    EXPECT_EQ(run_real(LaneOp::exp2, static_cast<float>(n)), power);
    EXPECT_EQ(run_real(LaneOp::log2, power), n);
    EXPECT_EQ(run_real(LaneOp::recip, -power), -1 / power);
    if (n % 2 == 0) {
      EXPECT_EQ(run_real(LaneOp::rsqrt, power), std::ldexp(1.0F, -n / 2));
    }
  }
}

TEST(Tables, HoldWhatTheirDefinitionsSay) {
  for (int j = 0; j < 64; ++j) {
    EXPECT_EQ(real_of(binary32::kExp2Table[j]), static_cast<float>(std::exp2(j / 64.0)));
  }
  for (int j = 0; j <= 256; ++j) {
    const double seed = std::round(4096 / (1 + j / 256.0)) / 4096;
    const double m = j < 128 ? 1 + j / 128.0 : j / 64.0;
    EXPECT_EQ(real_of(binary32::kRecipTable[j]), seed);
    EXPECT_EQ(real_of(binary32::kLog2Table[j]), static_cast<float>(-std::log2(seed) - (j >= 106)));
    EXPECT_EQ(real_of(binary32::kRsqrtTable[j]), std::round(4096 / std::sqrt(m)) / 4096);
  }
}

TEST(Binary32, IgnoresTheHostsRoundingMode) {
  const auto everything = [] {
    std::vector<uint32_t> values;
    for (size_t op = 0; op < arch::lane_ops().size(); ++op) {
      for (const uint32_t a : corners()) values.push_back(run(LaneOp(op), a, 0x3eaaaaab));
    }
    return values;
  };
  std::fesetround(FE_UPWARD);
  const std::vector<uint32_t> upward = everything();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(upward, everything());
}

}  // namespace
}  // namespace tilery::testing
