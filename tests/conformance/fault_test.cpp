#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

using arch::Opcode;
using Copy = arch::CopyFields<arch::Operand>;
using Matmul = arch::MatmulFields<arch::Operand>;
using Vector = arch::VectorFields<arch::Operand>;
using Verdict = std::pair<FaultCode, int64_t>;

constexpr int64_t kDram = int64_t{1} << 30;
constexpr int64_t kScratchpad = 64 << 10;
constexpr int64_t kLargestSize = (1 << 28) - 1;
constexpr Verdict kRuns{FaultCode::none, 0};

Verdict bad(Opcode opcode, const std::string& field) {
  return {FaultCode::bad_operand, slot(opcode, field)};
}

/// Every case runs on one chip, so each also shows that a reset clears the fault before it.
class Faults : public ::testing::Test {
 protected:
  Verdict run(const Code& code) {
    const Outcome outcome = rig_.run({code});
    return {outcome.fault, outcome.value};
  }
  Verdict run(const std::function<void(ProgramBuilder&)>& write) { return run(program(write)); }
  template <template <class> class Fields>
  Verdict run(Opcode opcode, const Fields<arch::Operand>& fields) {
    Code code;
    arch::encode(arch::make_instruction(opcode, fields), code);
    arch::encode({.opcode = Opcode::halt}, code);
    return run(code);
  }
  Verdict load(const Copy& fields) { return run(Opcode::load, fields); }
  Verdict store(const Copy& fields) { return run(Opcode::store, fields); }
  Verdict matmul(const Matmul& fields) { return run(Opcode::matmul, fields); }
  Verdict vector(const Vector& fields) { return run(Opcode::vector, fields); }
  Verdict read(const arch::ReadFields<arch::Operand>& fields) { return run(Opcode::read, fields); }
  Verdict sync(const arch::SyncFields<arch::Operand>& fields) { return run(Opcode::sync, fields); }

  TargetRig rig_;
};

TEST_F(Faults, IllegalInstruction) {
  EXPECT_EQ(run(Code{0xee}), Verdict(FaultCode::illegal_instruction, 0xee));
  Code code = program([](ProgramBuilder& code) { code.set(5, 1); });
  code.pop_back();
  EXPECT_EQ(run(code), Verdict(FaultCode::illegal_instruction, 0));
  EXPECT_EQ(Site::unpack(rig_.get(Register::fault_site)), (Site{0, Site::kSequencer, 3}));
  code.pop_back();
  EXPECT_EQ(run(code), Verdict(FaultCode::illegal_instruction, code[0]));
}

TEST_F(Faults, OperandOutOfRange) {
  EXPECT_EQ(run([](ProgramBuilder& code) {
              code.set(5, -1);
              code.load(run_of(reg(5), 0));
            }),
            bad(Opcode::load, "size0"));
  EXPECT_EQ(run([](ProgramBuilder& code) { code.scalar({.op = 10}); }), bad(Opcode::scalar, "op"));
  EXPECT_EQ(read({.bytes = 2}), bad(Opcode::read, "bytes"));
  EXPECT_EQ(sync({.scope = Scope::group, .core = 1}), bad(Opcode::sync, "core"));
  EXPECT_EQ(sync({.scope = Scope::group, .last_core = 1}), bad(Opcode::sync, "last_core"));
  EXPECT_EQ(sync({.scope = Scope::group, .core_stride = 0}), bad(Opcode::sync, "core_stride"));
  EXPECT_EQ(sync({.scope = Scope::one, .core = 1}), bad(Opcode::sync, "core"));
  EXPECT_EQ(sync({.chip = 1}), bad(Opcode::sync, "chip"));
}

TEST_F(Faults, CopyOperands) {
  EXPECT_EQ(load({.type = Type::index}), bad(Opcode::load, "type"));
  EXPECT_EQ(load({.add = 1}), bad(Opcode::load, "add"));
  EXPECT_EQ(store({.type = Type::bf16, .add = 1}), bad(Opcode::store, "add"));
  EXPECT_EQ(load({.size = {kLargestSize, kLargestSize}}), bad(Opcode::load, "size1"));
  EXPECT_EQ(load({.indexed = 1, .index_limit = 1}), bad(Opcode::load, "indices"));
}

TEST_F(Faults, StoresToOtherCores) {
  constexpr int64_t kPeers = arch::kPeerScratchpadBase;
  const int64_t end = kPeers + rig_.chip().core.scratchpad.size;
  EXPECT_EQ(store({.global = kPeers, .core = 1}), bad(Opcode::store, "core"));
  EXPECT_EQ(store({.global = kPeers, .last_core = 1}), bad(Opcode::store, "last_core"));
  EXPECT_EQ(store({.global = kPeers, .core_stride = 0}), bad(Opcode::store, "core_stride"));
  EXPECT_EQ(store(run_of(2, end - 8)), kRuns);
  EXPECT_EQ(store(run_of(3, end - 8)), Verdict(FaultCode::global_bounds, end + 3));
  const Verdict outside(FaultCode::global_bounds, kPeers);
  EXPECT_EQ(load({.global = kPeers}), outside);
  EXPECT_EQ(store({.global = kPeers, .add = 1}), outside);
  EXPECT_EQ(store({.global = kPeers, .indexed = 1, .indices = 4096, .index_limit = 1}), outside);
}

TEST_F(Faults, MatmulOperands) {
  constexpr int64_t kOut = kAccumulators;
  EXPECT_EQ(matmul({.type = Type::int16, .out = kOut}), bad(Opcode::matmul, "type"));
  EXPECT_EQ(matmul({.type = Type::fp8_e5m2, .out = kOut}), bad(Opcode::matmul, "type"));
  EXPECT_EQ(matmul({.out = kOut, .a_k_stride = {2}}), bad(Opcode::matmul, "a_k_stride0"));
  EXPECT_EQ(matmul({.out = kOut, .n = 4, .m = {2}, .out_m_stride = {3}}),
            bad(Opcode::matmul, "out_m_stride0"));
  EXPECT_EQ(matmul({.out = kOut, .m = {3}, .out_m_stride = {2}, .batch = 2, .out_batch_stride = 4}),
            bad(Opcode::matmul, "out_batch_stride"));
  EXPECT_EQ(matmul({.out = kOut, .m = {3}, .out_m_stride = {2}, .batch = 2, .out_batch_stride = 3}),
            kRuns);
  EXPECT_EQ(matmul({.m = {0}}), kRuns);
}

TEST_F(Faults, VectorOperands) {
  EXPECT_EQ(vector({.fold = 3}), kRuns);
  EXPECT_EQ(vector({.fold = 4}), bad(Opcode::vector, "fold"));
  EXPECT_EQ(vector({.out_type = Type::index}), bad(Opcode::vector, "out_type"));
  EXPECT_EQ(vector({.inputs = 7}), bad(Opcode::vector, "inputs"));
  for (const int64_t type : {int64_t{Type::fp4}, int64_t{arch::kElementTypeCount}}) {
    EXPECT_EQ(vector({.inputs = 1, .in_type = {type}}), bad(Opcode::vector, "in_type0"));
  }
  EXPECT_EQ(vector({.size = {2}}), bad(Opcode::vector, "out_stride0"));
  EXPECT_EQ(vector({.size = {1, 1, kLargestSize}, .reduce = arch::Reduction::fadd, .depth = 1}),
            bad(Opcode::vector, "size2"));
}

TEST_F(Faults, VectorOutputMayOverlapAnInputOnlyPointForPoint) {
  const auto reading = [&](int64_t address, int64_t stride, int64_t type = Type::fp32) {
    return vector({.size = {4},
                   .out_stride = {2},
                   .inputs = 1,
                   .in = {address},
                   .in_type = {type},
                   .in_stride = {stride}});
  };
  EXPECT_EQ(reading(0, 2), kRuns);
  EXPECT_EQ(reading(4, 2), kRuns);
  EXPECT_EQ(reading(8, 2), bad(Opcode::vector, "in0"));
  EXPECT_EQ(reading(0, 0), bad(Opcode::vector, "in0"));
  EXPECT_EQ(reading(0, 2, Type::bf16), bad(Opcode::vector, "in0"));
}

TEST_F(Faults, OverlapAndSizeRulesComeLast) {
  constexpr Verdict kAtTwo{FaultCode::misaligned, 2};
  EXPECT_EQ(vector({.size = {2}, .inputs = 1, .in = {2}}), kAtTwo);
  EXPECT_EQ(vector({.size = {2}, .out_stride = {1}, .inputs = 2, .in = {4, 2}}), kAtTwo);
  EXPECT_EQ(load({.global = 2, .indexed = 1, .index_limit = 1}), kAtTwo);
  EXPECT_EQ(load({.local = 2, .size = {kLargestSize, kLargestSize}}), kAtTwo);
  EXPECT_EQ(matmul({.a = kScratchpad, .out = kAccumulators, .m = {2}}),
            Verdict(FaultCode::local_bounds, kScratchpad));
}

TEST_F(Faults, BadLoops) {
  const auto nested = [&](int depth) {
    ProgramBuilder code;
    const std::function<void(int)> nest = [&](int left) {
      if (left > 0) code.loop(1, {}, [&] { nest(left - 1); });
    };
    nest(depth);
    return run(code.finish());
  };
  EXPECT_EQ(nested(arch::kLoopDepth), kRuns);
  EXPECT_EQ(nested(arch::kLoopDepth + 1), Verdict(FaultCode::bad_loop, 1));

  using Loop = arch::LoopFields<arch::Operand>;
  EXPECT_EQ(run(Opcode::loop, Loop{.length = 0}), Verdict(FaultCode::bad_loop, 0));
  EXPECT_EQ(run(Opcode::loop, Loop{.length = 1}), Verdict(FaultCode::bad_loop, 1));
  EXPECT_EQ(run(Opcode::loop, Loop{.length = 9}), Verdict(FaultCode::bad_loop, 9));
  EXPECT_EQ(run(Opcode::end, arch::EndFields<arch::Operand>{}), Verdict(FaultCode::bad_loop, 0));
}

TEST_F(Faults, GlobalBounds) {
  constexpr FaultCode kCode = FaultCode::global_bounds;
  EXPECT_EQ(load(run_of(2, kDram - 8)), kRuns);
  EXPECT_EQ(load(run_of(3, kDram - 8)), Verdict(kCode, kDram + 3));
  EXPECT_EQ(store(run_of(1, -4)), Verdict(kCode, -4));
  EXPECT_EQ(load(run_of(1, kSram)), Verdict(kCode, kSram));
  EXPECT_EQ(load({.size = {2}, .global_stride = {-1}}), Verdict(kCode, -4));
  EXPECT_EQ(load({.size = {kLargestSize}, .global_stride = {int64_t{1} << 38}}).first, kCode);
  EXPECT_EQ(read({.address = int64_t{1} << arch::kChipAddressShift}).first, kCode);
}

TEST_F(Faults, LocalBounds) {
  constexpr FaultCode kCode = FaultCode::local_bounds;
  EXPECT_EQ(load(run_of(1, 0, kScratchpad - 4)), kRuns);
  EXPECT_EQ(load(run_of(2, 0, kScratchpad - 4)), Verdict(kCode, kScratchpad + 3));
  EXPECT_EQ(store(run_of(1, 0, kAccumulators)), Verdict(kCode, kAccumulators));
  EXPECT_EQ(store({.indexed = 1, .indices = kScratchpad}), Verdict(kCode, kScratchpad));
  EXPECT_EQ(matmul({}), Verdict(kCode, 0));
  EXPECT_EQ(matmul({.out = kAccumulators, .n = 2049}), Verdict(kCode, kAccumulators + 8195));
  EXPECT_EQ(matmul({.a = kScratchpad, .out = kAccumulators}), Verdict(kCode, kScratchpad));
  EXPECT_EQ(matmul({.out = kAccumulators, .k = {2}, .b_k_stride = {kLargestSize}}).first, kCode);
  EXPECT_EQ(vector({.out = kAccumulators}), Verdict(kCode, kAccumulators));
  EXPECT_EQ(vector({.size = {2}, .out = 64, .out_stride = {1}, .inputs = 1, .in_stride = {-1}}),
            Verdict(kCode, -4));
}

TEST_F(Faults, Misaligned) {
  constexpr Verdict kAtTwo{FaultCode::misaligned, 2};
  EXPECT_EQ(load({.type = Type::bf16, .global = 2, .local = 2}), kRuns);
  EXPECT_EQ(load({.global = 2}), kAtTwo);
  EXPECT_EQ(store({.local = 2}), kAtTwo);
  EXPECT_EQ(read({.address = 2}), kAtTwo);
  EXPECT_EQ(matmul({.b = 2, .out = kAccumulators}), kAtTwo);
  EXPECT_EQ(vector({.out = 64, .inputs = 1, .in = {2}}), kAtTwo);
}

TEST_F(Faults, IndexBounds) {
  const auto gather = [&](int32_t index, int64_t stride = 1) {
    rig_.upload(0, {index});
    return run([&](ProgramBuilder& code) {
      code.load(run_of(1, 0));
      code.load(
          {.local = 64, .global_stride = {0, 0, 0, 0, stride}, .indexed = 1, .index_limit = 5});
    });
  };
  EXPECT_EQ(gather(4), kRuns);
  EXPECT_EQ(gather(5), Verdict(FaultCode::index_bounds, 5));
  EXPECT_EQ(gather(-1), Verdict(FaultCode::index_bounds, -1));
  EXPECT_EQ(gather(4, kDram / 16), Verdict(FaultCode::global_bounds, kDram));
}

TEST_F(Faults, SemaphoreOverflow) {
  for (const int scope : {Scope::self, Scope::all}) {
    const auto giving = [&](int64_t more) {
      return run([&](ProgramBuilder& code) {
        code.sync({.signal = 8, .give = arch::kSemaphoreMax - 1});
        code.sync({.signal = 8, .give = more, .scope = scope});
        code.loop(50, {}, [] {});
      });
    };
    EXPECT_EQ(giving(1), kRuns);
    EXPECT_EQ(giving(2), Verdict(FaultCode::semaphore_overflow, 3));
  }
}

TEST(OtherShapes, RefuseAMatrixTypeThatTheChipLacks) {
  TargetRig rig(Chip::Settings{{"core.matrix.types", "bf16, int8"}});
  for (const int type : {Type::fp32, Type::bf16, Type::fp16, Type::int8}) {
    ProgramBuilder code;
    code.matmul({.type = type, .out = kAccumulators});
    const Outcome outcome = rig.run(code);
    EXPECT_EQ(Verdict(outcome.fault, outcome.value),
              type == Type::bf16 || type == Type::int8 ? kRuns : bad(Opcode::matmul, "type"));
  }
}

TEST(OtherShapes, CheckAnFp4ProductAndItsScales) {
  TargetRig rig(fp4_arrays());
  const auto matmul = [&](Matmul op) {
    ProgramBuilder code;
    op.out = kAccumulators;
    code.matmul(op);
    const Outcome outcome = rig.run(code);
    return Verdict(outcome.fault, outcome.value);
  };
  EXPECT_EQ(matmul({.type = Type::fp4, .k = {8}, .b_k_stride = {1}}), bad(Opcode::matmul, "k0"));
  EXPECT_EQ(matmul({.type = Type::nvfp4, .n = 2, .k = {8}, .b_k_stride = {1}}),
            bad(Opcode::matmul, "b_k_stride0"));
  // Two blocks of three columns.
  const auto with_scales_at = [&](int64_t a, int64_t b) {
    return matmul(
        {.type = Type::nvfp4, .n = 3, .k = {16}, .b_k_stride = {3}, .a_scales = a, .b_scales = b});
  };
  const Verdict outside(FaultCode::local_bounds, kScratchpad);
  EXPECT_EQ(with_scales_at(kScratchpad - 2, kScratchpad - 6), kRuns);
  EXPECT_EQ(with_scales_at(kScratchpad - 1, 0), outside);
  EXPECT_EQ(with_scales_at(0, kScratchpad - 5), outside);
}

TEST(Deadlock, NamesEveryWaitingInstructionAndWhatItLacks) {
  TargetRig rig(Chip::Settings{{"core.count", "2"}});
  const Code waiter = program([](ProgramBuilder& code) {
    code.sync({.signal = 1});
    code.vector({.wait = semaphores({0, 1, 31})});
    code.read({.wait = 4});
  });
  const Outcome outcome = rig.run({program([](ProgramBuilder&) {}), waiter});
  EXPECT_EQ(outcome.fault, FaultCode::deadlock);
  EXPECT_EQ(outcome.site, (Site{1, Engine::vector, 2}));
  const auto wait = [&](int core, int unit) {
    const uint32_t offset = arch::wait_register(core, unit);
    return std::pair<uint64_t, uint64_t>(rig.bus().read_register(offset),
                                         rig.bus().read_register(offset + 8));
  };
  using Wait = std::pair<uint64_t, uint64_t>;
  EXPECT_EQ(wait(1, Engine::vector), Wait(outcome.site.pack(), semaphores({1, 31})));
  EXPECT_EQ(wait(1, Site::kSequencer), Wait((Site{1, Site::kSequencer, 4}).pack(), 4));
  EXPECT_EQ(wait(1, Engine::load), Wait(Site::kNone, 0));
  EXPECT_EQ(wait(0, Engine::vector), Wait(Site::kNone, 0));
}

}  // namespace
}  // namespace tilery::testing
