// One core's instructions with their semaphores, before its scalars have registers.
#pragma once

#include <vector>

#include "tile_ir/scalars.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// A loop over an axis or, with none, a guard: what it holds runs if `count` is 1, and not if it is
/// less.
struct Scope {
  tile::Operand count;
  int axis = -1;
  bool operator==(const Scope&) const = default;
};

struct Step {
  std::vector<Scope> scopes;  ///< outermost first; neighbours share those that are equal
  arch::Instruction instruction;
};

class Steps {
 public:
  template <template <class> class Fields>
  void add(arch::Opcode opcode, const Fields<tile::Operand>& fields,
           const std::vector<arch::LaneStep>& program = {}) {
    list.push_back({scopes_, arch::make_instruction(opcode, fields)});
    list.back().instruction.program = program;
  }
  void sync(const arch::SyncFields<tile::Operand>& fields) { add(arch::Opcode::sync, fields); }
  /// Inside the scopes that are open here.
  void append(const Steps& inner) {
    for (Step step : inner.list) {
      step.scopes.insert(step.scopes.begin(), scopes_.begin(), scopes_.end());
      list.push_back(std::move(step));
    }
  }

  void within(Scope scope, const auto& body) {
    if (scope.count.reg == 0 && scope.count.constant <= 0) return;
    if (scope.count == tile::Operand(1)) return body();
    scopes_.push_back(scope);
    body();
    scopes_.pop_back();
  }

  std::vector<Step> list;

 private:
  std::vector<Scope> scopes_;
};

/// What code needs of the sequencer.
struct CodeSize {
  int64_t registers = 0;   ///< one more than the highest number
  int64_t loop_words = 0;  ///< of the longest loop
  int64_t nesting = 0;
};

/// Gives the scalars registers from `first_register` up, and writes the steps. Each scalar is
/// computed outside the loops that do not change it, and an affine one is stepped by their ends.
/// Throws `Error` if the registers run out, or a number does not fit its field.
CodeSize encode(const Steps& steps, const tile::Scalars& scalars, int64_t first_register,
                ProgramBuilder& code);

}  // namespace tilery::compiler
