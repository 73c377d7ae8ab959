// The matrix and vector engines, on cases that can be worked by hand.
#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

constexpr int64_t kOut = 1 << 20;

TEST(Matmul, MultipliesRaggedTilesAndAccumulates) {
  constexpr int64_t kM = 5;
  constexpr int64_t kK = 11;
  constexpr int64_t kN = 13;
  const std::vector<float> data = counting<float>(kM * kK + kK * kN);
  std::vector<float> twice(kM * kN);
  for (int64_t i = 0; i < kM * kN; ++i) {
    for (int64_t k = 0; k < kK; ++k) {
      twice[i] += 2 * data[i / kN * kK + k] * data[kM * kK + k * kN + i % kN];
    }
  }

  TargetRig rig;
  rig.upload(0, data);
  ProgramBuilder code;
  code.load(run_of(std::ssize(data), 0, 0, 0, 1));
  code.sync({.wait = 1, .engine = Engine::matrix});
  code.loop(2, {reg(5) + 1}, [&] {
    code.matmul({.b = 4 * kM * kK,
                 .out = kAccumulators,
                 .accumulate = reg(5),
                 .n = kN,
                 .m = {kM},
                 .k = {kK},
                 .a_m_stride = {kK},
                 .b_k_stride = {kN},
                 .out_m_stride = {kN}});
  });
  code.sync({.signal = 2, .engine = Engine::matrix});
  code.vector({.wait = 2,
               .signal = 4,
               .size = {kM * kN},
               .out = 4096,
               .out_stride = {1},
               .inputs = 1,
               .in = {kAccumulators},
               .in_stride = {1}});
  code.store(run_of(kM * kN, kOut, 4096, 4));
  const Outcome outcome = rig.run(code);
  ASSERT_EQ(outcome.fault, FaultCode::none);
  EXPECT_EQ(rig.download<float>(kOut, kM * kN), twice);
  EXPECT_EQ(outcome[Counter::matrix_macs], 2 * kM * kK * kN);
}

TEST(Vector, RunsInPlaceWithIndicesAndReduces) {
  TargetRig rig;
  rig.upload(0, counting(6));
  ProgramBuilder code;
  code.load(run_of(6, 0, 0, 0, 1));
  code.vector({.wait = 1,
               .size = {3, 2},
               .out_type = Type::int32,
               .out_stride = {1, 3, 77},
               .inputs = 2,
               .in = {0, -10},
               .in_type = {Type::int32, Type::index},
               .in_stride = {1, 3, 55, 0, 0, 0, 20}},
              {{LaneOp::imul, 0, {0, 1}}});
  code.vector({.signal = 2,
               .size = {3, 2},
               .reduce = arch::Reduction::iadd,
               .across = 1,
               .out = 24,
               .out_type = Type::int32,
               .out_stride = {0, 1},
               .inputs = 1,
               .in_type = {Type::int32},
               .in_stride = {1, 3}});
  code.store(run_of(8, kOut, 0, 2));
  const Outcome outcome = rig.run(code);
  ASSERT_EQ(outcome.fault, FaultCode::none);
  EXPECT_EQ(rig.download(kOut, 8), (Ints{-10, -20, -30, 40, 50, 60, -60, 150}));
  EXPECT_EQ(outcome[Counter::vector_lane_ops], 12);
}

TEST(Vector, FaultsOnOverflowAndOnDivisionByZero) {
  TargetRig rig;
  const auto apply = [&](LaneOp op, uint32_t immediate) {
    ProgramBuilder code;
    code.vector({.out_type = Type::int32, .inputs = 1, .in = {1 << 30}, .in_type = {Type::index}},
                {{op, 0, {0, kImmediate}, immediate}});
    return rig.run(code);
  };
  EXPECT_EQ(apply(LaneOp::imul_checked, 1).fault, FaultCode::none);
  EXPECT_EQ(apply(LaneOp::imul_checked, 2).fault, FaultCode::integer_overflow);
  EXPECT_EQ(apply(LaneOp::idiv, 0).fault, FaultCode::divide_by_zero);
  EXPECT_EQ(apply(LaneOp::idiv, 0).site, (Site{0, Engine::vector, 0}));
}

}  // namespace
}  // namespace tilery::testing
