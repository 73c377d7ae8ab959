// Every set of kernels that this host can run, against the reference arithmetic.
#include <gtest/gtest.h>

#include <cfenv>

#include "datapath/float_mode.hpp"
#include "datapath/words.hpp"
#include "simulator/datapath/memories.hpp"

namespace tilery::testing {
namespace {

using arch::LaneOp;
using arch::Type;
using simulator::available_kernels;
using simulator::Kernels;
using simulator::kOverrun;

/// Every pair of corners, then random operands. Whole vectors of the last are ordinary.
std::array<std::vector<uint32_t>, 3> operand_columns() {
  Samples samples(3);
  std::array<std::vector<uint32_t>, 3> columns;
  const size_t count = corners().size();
  for (size_t i = 0; i < 40000; ++i) {
    const bool corner = i < count * count;
    const uint32_t drawn = i < 36000 ? samples.awkward() : samples.real(-30, 5);
    columns[0].push_back(corner ? corners()[i % count] : drawn);
    columns[1].push_back(corner ? corners()[i / count] : samples.awkward());
    columns[2].push_back(samples.awkward());
  }
  return columns;
}

TEST(Kernels, EveryLaneOpMatchesTheReference) {
  const auto [a, b, c] = operand_columns();
  const int64_t count = std::ssize(a) - kOverrun;
  std::vector<uint32_t> results(a.size());
  const simulator::ChipFloatMode mode(simulator::Subnormals::kept);
  for (const Kernels* kernels : available_kernels()) {
    for (size_t code = 0; code < arch::lane_ops().size(); ++code) {
      const auto op = static_cast<LaneOp>(code);
      kernels->lane_op(op, {{{a.data()}, {b.data()}, {c.data()}}}, count, results.data());
      for (int64_t i = 0; i < count; ++i) {
        ASSERT_EQ(results[i], arch::lane_op(op, a[i], b[i], c[i]).value)
            << kernels->name << ' ' << arch::lane_ops()[code].name << std::hex << ' ' << a[i] << ' '
            << b[i] << ' ' << c[i];
      }
    }
  }
}

TEST(Kernels, OnlyRealPointsFault) {
  const auto [a, b, c] = operand_columns();
  std::array<uint32_t, kOverrun> results{};
  const simulator::ChipFloatMode mode(simulator::Subnormals::kept);
  for (const Kernels* kernels : available_kernels()) {
    for (const LaneOp op : {LaneOp::iadd_checked, LaneOp::isub_checked, LaneOp::imul_checked,
                            LaneOp::idiv, LaneOp::irem, LaneOp::imul}) {
      for (size_t i = 0; i + kOverrun < a.size(); ++i) {
        ASSERT_EQ(kernels->lane_op(op, simulator::operands(&a[i], &b[i]), 1, results.data()),
                  arch::lane_op(op, a[i], b[i]).fault)
            << kernels->name << ' ' << int(op) << std::hex << ' ' << a[i] << ' ' << b[i];
      }
    }
  }
}

TEST(Kernels, ConvertElementsAsTheReferenceDoes) {
  constexpr int64_t kCount = 65536;
  Samples samples(4);
  std::vector<uint16_t> codes(kCount + kOverrun);
  std::vector<uint32_t> values(kCount + kOverrun);
  for (int64_t i = 0; i < kCount; ++i) {
    codes[i] = static_cast<uint16_t>(i);
    values[i] = samples.awkward();
  }
  const auto* elements = reinterpret_cast<const std::byte*>(codes.data());
  const simulator::ChipFloatMode mode(simulator::Subnormals::kept);
  for (const Kernels* kernels : available_kernels()) {
    for (const int64_t type : {Type::bf16, Type::fp16, Type::int16, Type::int8, Type::uint8,
                               Type::fp8, Type::fp8_e5m2}) {
      const int64_t bytes = arch::element_bytes(type);
      std::vector<uint32_t> widened(kCount + kOverrun);
      std::vector<std::byte> narrowed((kCount + kOverrun) * bytes);
      kernels->widen(type, {elements, 1, 0, kCount}, widened.data());
      kernels->narrow(type, values.data(), kCount, narrowed.data());
      for (int64_t i = 0; i < kCount; ++i) {
        std::array<std::byte, 4> expected{};
        arch::write_element(type, expected.data(), values[i]);
        ASSERT_EQ(widened[i], arch::read_element(type, elements + i * bytes))
            << kernels->name << " type " << type << " element " << i;
        ASSERT_EQ(std::memcmp(&narrowed[i * bytes], expected.data(), bytes), 0)
            << kernels->name << " type " << type << std::hex << ' ' << values[i];
      }
    }
  }
}

TEST(AddElements, AddsAsLanesDoAndNoFurther) {
  const auto [a, b, c] = operand_columns();
  for (const int64_t type : {Type::fp32, Type::int32}) {
    std::vector<uint32_t> sums = a;
    const int64_t count = std::ssize(a) - 3;
    simulator::add_elements(type, simulator::as_bytes(sums.data()), simulator::as_bytes(b.data()),
                            count);
    const LaneOp op = type == Type::fp32 ? LaneOp::fadd : LaneOp::iadd;
    for (int64_t i = 0; i < std::ssize(a); ++i) {
      ASSERT_EQ(sums[i], i < count ? arch::lane_op(op, a[i], b[i]).value : a[i]) << i;
    }
  }
}

TEST(FloatMode, NeitherReadsNorChangesTheCallers) {
  uint32_t sum = bits_of(1);
  const uint32_t term = bits_of(0x1p-30F);
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  simulator::add_elements(Type::fp32, simulator::as_bytes(&sum), simulator::as_bytes(&term), 1);
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const volatile float min_normal = 0x1p-126F;
  const volatile float rounded_up_subnormal = min_normal * 0x1p-30F;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, bits_of(1));
  EXPECT_EQ(raised, 0);
  EXPECT_EQ(bits_of(rounded_up_subnormal), 1U);
}

}  // namespace
}  // namespace tilery::testing
