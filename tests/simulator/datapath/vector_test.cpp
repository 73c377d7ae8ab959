// Whole vector instructions against plain loops in the chip's order.
#include <gtest/gtest.h>

#include "simulator/datapath/memories.hpp"

namespace tilery::testing {
namespace {

using arch::FaultCode;
using arch::LaneOp;
using arch::Reduction;
using arch::Type;
using Point = std::array<int64_t, arch::kDims>;
using Program = std::vector<arch::LaneStep>;

/// Runs it on every set of kernels, and leaves the agreed result in `memories`.
FaultCode run_checked(int64_t lanes, const arch::Vector& op, const Program& program,
                      Memories& memories) {
  const Memories before = memories;
  const FaultCode fault = vector_plainly(chip_with(8, lanes), op, program, memories.views());
  for (const simulator::Kernels* kernels : simulator::available_kernels()) {
    Memories actual = before;
    EXPECT_EQ(execute_vector(*kernels, chip_with(8, lanes), op, program, actual.local()), fault)
        << kernels->name;
    EXPECT_TRUE(actual.same_as(memories)) << kernels->name;
  }
  return fault;
}

// Inputs start from the middle of one region for each type, so that strides may be negative.
constexpr int64_t kRegion = 1 << 16;
constexpr int64_t kMaxPoints = 3000;

Point random_sizes(Samples& samples) {
  for (;;) {
    Point size;
    for (int64_t& entry : size) entry = samples.one_in(3) ? 1 : samples.between(1, 5);
    size[samples.between(0, 2)] = samples.between(1, samples.one_in(4) ? 1500 : 70);
    if (size[0] * size[1] * size[2] * size[3] * size[4] <= kMaxPoints) return size;
  }
}

/// Dense, padded, spread out or transposed; no two points meet.
Point random_layout(Samples& samples, const Point& size) {
  std::array order = {0, 1, 2, 3, 4};
  if (samples.one_in(4)) std::swap(order[0], order[samples.between(1, 4)]);
  const int64_t padded = samples.between(0, 7);
  Point strides;
  int64_t extent = 1;
  for (const int d : order) {
    strides[d] = extent + (d == padded ? 1 : 0);
    extent = strides[d] * size[d];
  }
  return strides;
}

void add_random_input(Samples& samples, arch::Vector& op, int64_t type) {
  const int64_t i = op.inputs++;
  const Point strides = random_layout(samples, op.size);
  op.in_type[i] = type;
  op.in[i] = type == Type::index ? INT32_MAX - 9
                                 : type * kRegion + kRegion / 2 + 4 * samples.between(0, 9);
  if (type == Type::fp32 && samples.one_in(2)) op.in[i] += arch::kAccumulatorBase;
  for (int d = 0; d < arch::kDims; ++d) {
    op.in_stride[arch::kDims * i + d] = samples.one_in(6)    ? 0
                                        : samples.one_in(12) ? -strides[d]
                                                             : strides[d];
  }
}

arch::Vector random_vector(Samples& samples, int64_t lanes, bool real) {
  arch::Vector op;
  static_cast<Point&>(op.size) = random_sizes(samples);
  static_cast<Point&>(op.out_stride) = random_layout(samples, op.size);
  op.fold = samples.between(0, std::countr_zero<uint64_t>(lanes));
  op.out = Type::index * kRegion + 4 * samples.between(0, 9);
  const int64_t last_type = real ? Type::fp16 : Type::uint8;
  op.out_type = samples.one_in(2) ? int64_t{Type::fp32} : samples.between(0, last_type);
  if (!samples.one_in(3)) {
    op.reduce = real ? int64_t{Reduction::fadd} : samples.between(1, Reduction::iadd_checked);
    op.depth = samples.between(0, 3);
    op.across = samples.between(0, 1);
    op.accumulate = samples.between(0, 1);
  }
  for (int64_t n = samples.between(real ? 1 : 0, real ? 2 : 6); n > 0; --n) {
    add_random_input(samples, op, samples.between(0, real ? Type::fp16 : Type::index));
  }
  return op;
}

Program random_program(Samples& samples, bool real) {
  Program program(samples.between(0, 4));
  for (arch::LaneStep& step : program) {
    const auto source = [&] {
      return uint8_t(samples.one_in(5) ? 16 : samples.between(0, real ? 1 : 6));
    };
    step = {
        LaneOp(real ? samples.between(2, 5) : samples.between(0, std::ssize(arch::lane_ops()) - 1)),
        uint8_t(samples.between(0, real ? 1 : 6)),
        {source(), source(), source()},
        samples.real(-2, 2)};
  }
  return program;
}

/// With `real`, sums of ordinary numbers, which show any change of order.
void check_random_instructions(bool real) {
  Samples samples(real ? 7 : 8);
  Memories memories((Type::index + 1) * kRegion, kRegion);
  for (int64_t type = 0; type < Type::index; ++type) {
    memories.fill(samples, type, type * kRegion, kRegion / arch::element_bytes(type),
                  real ? 0 : 50);
  }
  memories.fill(samples, Type::fp32, arch::kAccumulatorBase, kRegion / 4);
  for (int i = 0; i < 700 && !::testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE(i);
    const int64_t lanes = int64_t{1} << samples.between(0, 12);
    const arch::Vector op = random_vector(samples, lanes, real);
    run_checked(lanes, op, random_program(samples, real), memories);
  }
}

TEST(Vector, RandomSumsMatchTheReference) { check_random_instructions(true); }
TEST(Vector, RandomProgramsMatchTheReference) { check_random_instructions(false); }

uint32_t sum_across(const std::vector<float>& row, int64_t lanes) {
  Memories memories(256);
  std::memcpy(memories.scratchpad.data(), row.data(), 4 * row.size());
  const arch::Vector op{.size = {std::ssize(row)},
                        .reduce = Reduction::fadd,
                        .across = 1,
                        .out = 128,
                        .inputs = 1,
                        .in_stride = {1}};
  run_checked(lanes, op, {}, memories);
  return arch::read_element(Type::fp32, memories.local().at(op.out));
}

TEST(Vector, TheTreePairsEachLaneWithTheOneHalfAWidthOn) {
  EXPECT_EQ(sum_across({0x1p24F, 1, 0, 1}, 4), bits_of(0x1p24F + 2));
  EXPECT_EQ(sum_across({0x1p24F, 1, 0, 1}, 1), bits_of(0x1p24F));
}

TEST(Vector, ASumKeepsSubnormalsAndIsNeverANegativeZero) {
  EXPECT_EQ(sum_across({-0x1.8p-126F, 0x1p-126F}, 8), bits_of(-0x1p-127F));
  EXPECT_EQ(sum_across({-0.0F, -0.0F}, 8), bits_of(0.0F));
}

TEST(Vector, WorksInPlace) {
  Samples samples(9);
  for (const int64_t type : {Type::fp32, Type::bf16}) {
    Memories memories(8192);
    memories.fill(samples, type, 0, 2048);
    const arch::Vector op{.size = {13, 100},
                          .out_type = type,
                          .out_stride = {1, 13},
                          .inputs = 1,
                          .in_type = {type},
                          .in_stride = {1, 13}};
    EXPECT_EQ(run_checked(8, op, {{LaneOp::fadd}}, memories), FaultCode::none);
  }
}

TEST(Vector, FaultsOnlyAtItsOwnPoints) {
  Memories memories(1024);
  // v0 counts down from 5, so the sixth point divides by zero.
  arch::Vector op{.size = {5},
                  .out_stride = {1},
                  .inputs = 1,
                  .in = {5},
                  .in_type = {Type::index},
                  .in_stride = {-1}};
  const arch::LaneStep overflow = {LaneOp::iadd_checked, 1, {0, 16}, INT32_MAX};
  const arch::LaneStep divide = {LaneOp::idiv, 1, {16, 0}, 60};
  EXPECT_EQ(run_checked(8, op, {divide}, memories), FaultCode::none);
  EXPECT_EQ(run_checked(8, op, {overflow, divide}, memories), FaultCode::integer_overflow);
  op.size[0] = 6;
  EXPECT_EQ(run_checked(8, op, {overflow, divide}, memories), FaultCode::divide_by_zero);
  op.size[3] = 0;
  EXPECT_EQ(simulator::execute_vector(chip_with(8, 8), op, {&divide, 1}, memories.local()),
            FaultCode::none);
}

}  // namespace
}  // namespace tilery::testing
