// An executable written by hand, so that tests of the runtime do not depend on the compiler.
#pragma once

#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::test {

inline constexpr int64_t kLength = 4;

inline arch::CopyFields<arch::Operand> row_copy(int address_register, int64_t local, int64_t wait,
                                                int64_t signal) {
  return {.wait = wait,
          .signal = signal,
          .global = arch::reg(address_register),
          .local = local,
          .size = {kLength},
          .global_stride = {1},
          .local_stride = {1}};
}

/// Once semaphore 0 allows, stores the sum of two rows of the scratchpad.
inline void store_sum(ProgramBuilder& code, int64_t a, int64_t b, int address_register) {
  constexpr int64_t kSum = 512;
  code.vector({.wait = semaphores({0}),
               .signal = semaphores({1}),
               .size = {kLength},
               .out = kSum,
               .out_stride = {1},
               .inputs = 2,
               .in = {a, b},
               .in_stride = {1, 0, 0, 0, 0, 1}},
              {{.op = arch::LaneOp::fadd, .source = {0, 1}}});
  code.store(row_copy(address_register, kSum, semaphores({1}), 0));
}

/// A loop that outlasts any test.
inline void spin(ProgramBuilder& code) {
  code.loop(int64_t{1} << 38, {}, [&] { code.set(6, 1); });
}

/// `y = x + 2 * w` on core 0, with the set-up program doubling `w`. `main` has the kernels "fetch"
/// and "add"; `ending` may write more of the second.
inline Executable add_doubled(const Chip& chip,
                              const std::function<void(ProgramBuilder&)>& ending = {}) {
  constexpr int kAddress = 5;
  const TensorType row{DType::fp32, {kLength}};
  Executable executable = Executable::for_chip(chip);
  executable.inputs = {{"x", row}, {"w", row, true}};
  executable.outputs = {{"y", row}};
  executable.prepared_bytes = row.bytes();

  ProgramBuilder code;
  const auto look_up = [&](int64_t tensor) {
    code.read({.dst = kAddress, .address = arch::reg(Executable::kTableRegister) + 8 * tensor});
  };
  look_up(1);
  code.load(row_copy(kAddress, 0, 0, semaphores({0})));
  store_sum(code, 0, 0, Executable::kPreparedRegister);
  executable.setup.cores = {code.finish()};

  look_up(0);
  code.load(row_copy(kAddress, 0, 0, 0));
  code.mark(0);
  executable.main.kernels = {{"fetch", "stem", "one row", 0, {0}},
                             {"add", "head.sum", "one row", 8, {code.words()}}};
  code.load(row_copy(Executable::kPreparedRegister, 256, 0, 0));
  code.sync({.signal = semaphores({0}), .engine = arch::Engine::load});
  look_up(2);
  store_sum(code, 0, 256, kAddress);
  if (ending) ending(code);
  executable.main.cores = {code.finish()};
  return executable;
}

}  // namespace tilery::test
