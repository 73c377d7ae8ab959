#include "lower/loop_writer.hpp"

#include <fmt/core.h>

#include "lower/address.hpp"
#include "lower/reserved.hpp"
#include "tilery/compiler/compile.hpp"

namespace tilery::compiler {
namespace {

using arch::reg;
using arch::ScalarOp;

// No loop can be left early, so one with a flag runs in rounds, each so many times as long as the
// last. Once the flag drops, the rest of its round is skipped one iteration at a time.
constexpr int64_t kGrowth = 4;

class LoopWriter {
 public:
  explicit LoopWriter(const Bracket& loop) : loop_(loop), registers_(loop.depth) {
    steps_.push_back(reg(registers_.row) + (loop.is_reversed ? -1 : 1));
    if (is_dynamic()) steps_.push_back(reg(registers_.left) - 1);
  }

  [[nodiscard]] Listing rolled(const Listing& body) const {
    Listing listing;
    if (loop_.flag < 0) {
      listing.add_loop(is_dynamic() ? reg(registers_.left) : loop_.limit, body, steps_);
      return listing;
    }
    ProgramBuilder code;
    Listing iteration = guard_from(1);
    iteration.add_loop(reg(registers_.guard), body, steps_);

    code.scalar({ScalarOp::mul, registers_.round, reg(registers_.round), kGrowth});
    Listing round;
    round.add(code);
    round.add(guard_from(reg(registers_.round)));
    round.add_loop(reg(registers_.guard), iteration, {});

    int64_t rounds = 1;
    for (int64_t length = kGrowth; length < loop_.limit; length *= kGrowth) ++rounds;
    code.set(registers_.round, 1);
    listing.add(code);
    listing.add_loop(rounds, round, {});
    return listing;
  }

 private:
  [[nodiscard]] bool is_dynamic() const { return loop_.last >= 0 || loop_.flag >= 0; }

  [[nodiscard]] Listing guard_from(arch::Operand most) const {
    ProgramBuilder code;
    code.scalar({ScalarOp::min, registers_.guard, reg(registers_.left), most});
    Listing listing;
    listing.add(code);
    return listing;
  }

  const Bracket& loop_;
  LoopRegisters registers_;
  std::vector<arch::Operand> steps_;
};

}  // namespace

void write_bracket(const Kernel& kernel, const std::vector<Buffer>& buffers, ProgramBuilder& code) {
  const Bracket& loop = *kernel.bracket;
  const LoopRegisters registers(loop.depth);
  const bool opens = loop.side == Bracket::Side::opens;
  if (opens) code.set(registers.row, loop.is_reversed ? loop.limit - 1 : 0);
  if (loop.scalar() < 0) {
    if (opens && loop.flag >= 0) code.set(registers.left, loop.limit);
    return;
  }
  constexpr int kScalar = kFirstPhaseRegister;
  set_address(kScalar, kernel.expression[loop.scalar()].access.buffer, buffers, code);
  code.sync({.signal = kSequencerMayRead, .engine = arch::Engine::load});
  code.read({kSequencerMayRead, kScalar, reg(kScalar), sizeof(int32_t)});
  if (opens) {
    code.scalar({ScalarOp::min, registers.left, reg(kScalar) + 1, loop.limit});
  } else {
    code.scalar({ScalarOp::mul, registers.left, reg(registers.left), reg(kScalar)});
  }
}

void write_loop(const Kernel& closing, std::span<const Listing> bodies, int64_t registers,
                std::span<Listing> listings) {
  const Bracket& loop = *closing.bracket;
  const auto refuse = [&](std::string_view cause) {
    throw LoopTooLarge(fmt::format("the loop{} is too large for a core: {}",
                                   closing.source.empty() ? "" : " in '" + closing.source + "'",
                                   cause));
  };
  if (registers > LoopRegisters(loop.depth).lowest()) {
    refuse("its kernels leave it no scalar registers");
  }
  const int length_bits = arch::find_opcode(static_cast<int>(arch::Opcode::loop))->slots[1].bits;
  const LoopWriter writer(loop);
  for (size_t core = 0; core < bodies.size(); ++core) {
    const Listing rolled = writer.rolled(bodies[core]);
    if (rolled.nesting() > arch::kLoopDepth) {
      refuse(fmt::format("with the loops in it, it nests over {} deep", arch::kLoopDepth));
    }
    if (rolled.size() >> length_bits != 0) {
      refuse(fmt::format("its code takes 2^{} words or more", length_bits));
    }
    listings[core].add(rolled);
  }
}

}  // namespace tilery::compiler
