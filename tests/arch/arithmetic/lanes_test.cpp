// Integer operations, elements and reductions, against values worked out by hand.
#include <gtest/gtest.h>

#include <array>

#include "arch/arithmetic/samples.hpp"
#include "tilery/arch/arithmetic.hpp"

namespace tilery::arch {
namespace {

TEST(LaneOps, IntegersWrapOrFault) {
  constexpr FaultCode kOverflow = FaultCode::integer_overflow;
  struct Case {
    LaneOp op;
    int32_t a, b, value;
    FaultCode fault = FaultCode::none;
  };
  const Case cases[] = {
      {LaneOp::iadd, INT32_MAX, 1, INT32_MIN},
      {LaneOp::isub, INT32_MIN, 1, INT32_MAX},
      {LaneOp::imul, 65537, 65537, 131073},
      {LaneOp::iadd_checked, INT32_MAX, 1, INT32_MIN, kOverflow},
      {LaneOp::iadd_checked, INT32_MAX, INT32_MIN, -1},
      {LaneOp::isub_checked, 0, INT32_MIN, INT32_MIN, kOverflow},
      {LaneOp::isub_checked, -1, INT32_MIN, INT32_MAX},
      {LaneOp::imul_checked, 65536, 32768, INT32_MIN, kOverflow},
      {LaneOp::imul_checked, -65536, 32768, INT32_MIN},
      {LaneOp::mul_high, -1, -1, -2},
      {LaneOp::idiv, -7, 2, -3},
      {LaneOp::idiv, INT32_MIN, -1, INT32_MIN},
      {LaneOp::idiv, 7, 0, 0, FaultCode::divide_by_zero},
      {LaneOp::irem, -7, 2, -1},
      {LaneOp::irem, INT32_MIN, -1, 0},
      {LaneOp::irem, 7, 0, 0, FaultCode::divide_by_zero},
      {LaneOp::imin, -1, 1, -1},
      {LaneOp::imax, -1, 1, 1},
      {LaneOp::ieq, 0, INT32_MIN, 0},
      {LaneOp::ilt, -1, 0, 1},
      {LaneOp::ile, 5, 5, 1},
      {LaneOp::bit_and, 12, 10, 8},
      {LaneOp::bit_or, 12, 10, 14},
      {LaneOp::bit_xor, 12, 10, 6},
      {LaneOp::shl, 3, 31, INT32_MIN},
      {LaneOp::shl, 3, 32, 0},
      {LaneOp::shr, -1, 31, 1},
      {LaneOp::shr, -1, -1, 0},
      {LaneOp::sar, -9, 1, -5},
      {LaneOp::sar, -9, 32, -1},
      {LaneOp::sar, 9, -32, 0},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(&c - cases);
    const LaneResult result = lane_op(c.op, c.a, c.b);
    EXPECT_EQ(static_cast<int32_t>(result.value), c.value);
    EXPECT_EQ(result.fault, c.fault);
  }
}

TEST(LaneOps, MovesKeepBits) {
  for (const uint32_t x : testing::corners()) {
    std::array<std::byte, 4> memory{};
    write_element(Type::fp32, memory.data(), x);
    EXPECT_EQ(read_element(Type::fp32, memory.data()), x);
    EXPECT_EQ(lane_op(LaneOp::mov, x).value, x);
    EXPECT_EQ(lane_op(LaneOp::select, binary32::kSign, x, 7).value, x);
    EXPECT_EQ(lane_op(LaneOp::select, 0, 7, x).value, x);
  }
}

TEST(Elements, NarrowAndWidenWithinTheirOwnBytes) {
  const auto through = [](int64_t type, uint32_t value) {
    std::array<std::byte, 4> memory{};
    write_element(type, memory.data(), value);
    EXPECT_EQ(memory.at(element_bytes(type)), std::byte{0});
    return read_element(type, memory.data());
  };
  EXPECT_EQ(through(Type::int16, 0x12349a80), 0xffff9a80);
  EXPECT_EQ(through(Type::int8, 0x12349a80), 0xffffff80);
  EXPECT_EQ(through(Type::uint8, 0x12349a80), 0x80U);
  EXPECT_EQ(through(Type::bf16, 0x3f818000), 0x3f820000U);
  EXPECT_EQ(through(Type::fp16, 0x33000001), 0x33800000U);
}

TEST(Reductions, StartFromAnIdentity) {
  for (int reduction = Reduction::fadd; reduction <= Reduction::iadd_checked; ++reduction) {
    const ReductionRule rule = reduction_rule(reduction);
    const bool real = reduction <= Reduction::fmin;
    for (const uint32_t x : {real ? 0xff7fffffU : 0x80000000U, real ? 0x7f7fffffU : 0x7fffffffU}) {
      EXPECT_EQ(lane_op(rule.combine, rule.identity, x).value, x) << reduction;
    }
  }
}

TEST(ProcessingElement, FusesRealsAndWrapsIntegers) {
  // (1 + 2^-23)^2 - (1 + 2^-22) is 2^-46, which a rounded product would lose.
  EXPECT_EQ(multiply_add(Type::fp32, 0x3f800001, 0x3f800001, 0xbf800002), 0x28800000U);
  EXPECT_EQ(multiply_add(Type::int8, -128, -128, INT32_MAX), 0x80003fff);
}

}  // namespace
}  // namespace tilery::arch
