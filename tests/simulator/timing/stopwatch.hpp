#pragma once

#include "simulator/rig.hpp"

namespace tilery::testing {

using Body = std::function<void(ProgramBuilder&)>;

/// Code that holds every engine until the sequencer has filled their queues, and then runs `body`
/// between marks 0 and 1.
inline Code between_marks(const Body& body) {
  constexpr int kFirstGate = 24;
  constexpr int64_t kDone = 1 << 28;
  ProgramBuilder code;
  code.vector({.signal = 0xf << kFirstGate,
               .size = {1, 1, 2000},
               .reduce = arch::Reduction::iadd,
               .depth = 1,
               .out = 0xfffc});
  for (int engine = 0; engine < arch::kEngines; ++engine) {
    code.sync({.wait = 1 << (kFirstGate + engine), .engine = engine});
    engine == Engine::load ? code.mark(0) : code.sync({.engine = engine});
  }
  body(code);
  for (int engine = 0; engine < arch::kEngines; ++engine) {
    code.sync({.signal = kDone, .engine = engine});
  }
  code.sync({.wait = kDone, .engine = Engine::load, .take = arch::kEngines});
  code.mark(1);
  return code.finish();
}

struct Timed : Outcome {
  /// From the body's first start to its last finish: the first mark and two syncs are taken off,
  /// the second of which spends a cycle counting.
  [[nodiscard]] int64_t elapsed() const { return marked() - 4; }
};

/// Times `body` on `edge`, whose cycle is a nanosecond, on each of the first `cores`.
inline Timed measure(const Body& body, const Chip::Settings& settings = {}, size_t cores = 1) {
  Rig rig("edge", settings);
  const Timed timed{rig.run(std::vector(cores, between_marks(body)))};
  EXPECT_EQ(timed.fault, FaultCode::none);
  return timed;
}

/// A copy of `rows` runs of `bytes`, `pitch` bytes apart, all to or from one place in the
/// scratchpad.
inline arch::CopyFields<arch::Operand> rows_of(int64_t rows, int64_t bytes, int64_t pitch,
                                               arch::Operand global, int64_t local = 0) {
  return {.type = Type::uint8,
          .global = global,
          .local = local,
          .size = {bytes, rows},
          .global_stride = {1, pitch},
          .local_stride = {1}};
}

}  // namespace tilery::testing
