// Small executables whose one input and one output are rows of int32.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "tilery/tilery.hpp"

namespace tilery::test {

using arch::Engine;
using arch::LaneOp;
using arch::reg;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

inline constexpr int64_t kS0 = semaphores({0});
inline constexpr int64_t kS1 = semaphores({1});
inline constexpr int64_t kRow = 64;
inline constexpr int kInput = 5;  ///< the registers that `look_up` fills
inline constexpr int kOutput = 6;

inline const Chip& tiny() {
  static const Chip chip = Chip::load("tiny");
  return chip;
}

inline void look_up(ProgramBuilder& code) {
  code.read({.dst = kInput, .address = reg(1)});
  code.read({.dst = kOutput, .address = reg(1) + 8});
}

inline arch::CopyFields<arch::Operand> row(arch::Operand global, arch::Operand size = kRow,
                                           int64_t wait = 0, int64_t signal = 0) {
  return {.wait = wait,
          .signal = signal,
          .type = arch::Type::int32,
          .global = global,
          .size = {size},
          .global_stride = {1},
          .local_stride = {1}};
}

/// Waits for `s0` and signals `s1`, and in between combines a row in place with `operand`.
inline void apply(ProgramBuilder& code, LaneOp op, uint32_t operand, int64_t size = kRow) {
  code.vector({.wait = semaphores({0}),
               .signal = semaphores({1}),
               .size = {size},
               .out_type = arch::Type::int32,
               .out_stride = {1},
               .inputs = 1,
               .in_type = {arch::Type::int32},
               .in_stride = {1}},
              {{.op = op, .source = {0, arch::LaneStep::kImmediate}, .immediate = operand}});
}

/// Each function writes a kernel, and they are named "k0", "k1" and so on.
inline Executable with_kernels(const std::vector<std::function<void(ProgramBuilder&)>>& kernels,
                               const Chip& chip = tiny()) {
  Executable executable = Executable::for_chip(chip);
  executable.inputs = {{"x", {DType::int32, {kRow}}}};
  executable.outputs = {{"y", {DType::int32, {kRow}}}};
  executable.workspace_bytes = 1024;
  ProgramBuilder code;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const std::string number = std::to_string(i);
    executable.main.kernels.push_back({"k" + number, "layer." + number, "", 0, {code.words()}});
    kernels[i](code);
    code.sync({.signal = semaphores({31}), .engine = Engine::store});
    code.sync({.wait = semaphores({31}), .engine = Engine::load});
    code.mark(static_cast<int64_t>(i));
  }
  executable.main.cores = {code.finish()};
  return executable;
}

/// On the input 1200, 1201 and so on.
inline Comparison compare(const Executable& executable, const CompareOptions& options = {},
                          const Chip& chip = tiny()) {
  std::vector<int32_t> x(kRow);
  std::iota(x.begin(), x.end(), 1200);
  return compare_targets(chip, executable, {std::as_bytes(std::span(x))}, options);
}

}  // namespace tilery::test
