// Register allocation: loop-invariant code motion, strength reduction, and reuse of temporaries.
#include <algorithm>
#include <span>
#include <stdexcept>

#include "lower/reserved.hpp"
#include "lower/steps.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

using tile::Operand;
using tile::Scalar;
using Kind = Scalar::Kind;
using Run = std::span<const Step>;

void for_operands(Run steps, size_t depth, const auto& visit) {
  for (const Step& step : steps) {
    for (const Scope& scope : std::span(step.scopes).subspan(depth)) visit(scope.count);
    for (const auto& setting : step.instruction.settings) visit(setting.operand);
  }
}

int64_t step_along(const Scalar& scalar, int axis) {
  const bool moves = scalar.kind == Kind::affine && axis >= 0 && axis < std::ssize(scalar.numbers);
  return moves ? scalar.numbers[axis] : 0;
}

class Encoder {
 public:
  Encoder(const tile::Scalars& scalars, int64_t first_register, ProgramBuilder& code)
      : scalars_(scalars),
        code_(code),
        states_(scalars.size() + 1),
        taken_(first_axes(first_register)),
        size_{first_register} {}

  CodeSize encode(Run steps) {
    for_operands(steps, 0, [this](Operand x) { count_use(x); });
    // The arguments' addresses are read first, as that need not wait for the phase to begin, and
    // would be slow behind its loads. Only a store outside the loops has time to wait for its own.
    for (const Step& step : steps) {
      if (step.scopes.empty() && step.instruction.opcode == arch::Opcode::store) continue;
      for_operands({&step, 1}, 0, [this](Operand x) { read_arguments(x); });
    }
    std::vector<int64_t> moved(states_.size());
    write(steps, moved);
    return size_;
  }

 private:
  struct State {
    int64_t reg = 0;   // 0 until it is computed
    int64_t uses = 0;  // that are still to come
    size_t depth = 0;  // of the scope in which it was computed
    int64_t visit = 0;
    bool was_computed = false;  // in a scope that has ended, which counted its operands' uses
  };

  void count_use(Operand x) {
    if (x.reg == 0 || states_[x.reg].uses++ > 0) return;
    for (const Operand operand : scalars_[x].operands) count_use(operand);
  }

  /// `moved` gains how far the loops among the steps leave each affine scalar from its start.
  void write(Run steps, std::vector<int64_t>& moved) {
    while (!steps.empty()) {
      const std::vector<Scope>& scopes = steps.front().scopes;
      if (scopes.size() == depth_) {
        write(steps.front().instruction);
        steps = steps.subspan(1);
        continue;
      }
      const auto end = std::ranges::find_if(steps, [&](const Step& step) {
        return step.scopes.size() <= depth_ || step.scopes[depth_] != scopes[depth_];
      });
      write_scope(scopes[depth_], {steps.begin(), end}, moved);
      steps = {end, steps.end()};
    }
  }

  void write(arch::Instruction instruction) {
    for (const auto& setting : instruction.settings) compute(setting.operand);
    for (auto& setting : instruction.settings) setting.operand = use(setting.operand);
    code_.append(instruction);
  }

  void write_scope(Scope scope, Run body, std::vector<int64_t>& moved) {
    if (scope.axis >= 0) {
      ++visit_;
      for_operands(body, depth_, [&](Operand x) { hoist(x, scope.axis); });
    }
    compute(scope.count);
    const int64_t start = code_.words();
    std::vector<Operand> steps;
    code_.loop(use(scope.count), steps, [&] {
      size_.nesting = std::max<int64_t>(size_.nesting, ++depth_);
      const AxisSet outer = std::exchange(open_, open_ | (scope.axis < 0 ? 0 : only(scope.axis)));
      std::vector<int64_t> inner(states_.size());
      write(body, inner);
      open_ = outer;
      --depth_;
      steps = end_scope(scope, inner, moved);
    });
    size_.loop_words = std::max(size_.loop_words, code_.words() - start);
  }

  /// Frees the scope's registers, and returns the steps of its `end`.
  std::vector<Operand> end_scope(Scope scope, const std::vector<int64_t>& inner,
                                 std::vector<int64_t>& moved) {
    std::vector<Operand> steps;
    for (int64_t number = 1; number < std::ssize(states_); ++number) {
      State& state = states_[number];
      if (state.reg != 0 && state.depth > depth_) release(state);
      if (state.reg == 0) continue;
      const int64_t step = step_along(scalars_[arch::reg(number)], scope.axis);
      if (step != inner[number]) steps.push_back(arch::reg(state.reg) + (step - inner[number]));
      if (step != 0 && scope.count.reg != 0 && state.depth < depth_) {
        throw std::logic_error("a loop with a run-time count must be the first to step a scalar");
      }
      moved[number] += step * scope.count.constant;
    }
    return steps;
  }

  /// Whether it has no register yet, and this traversal has not seen it.
  bool visit(Operand x) {
    return x.reg != 0 && states_[x.reg].reg == 0 &&
           std::exchange(states_[x.reg].visit, visit_) != visit_;
  }

  void read_arguments(Operand x) {
    if (!visit(x)) return;
    if (scalars_[x].kind == Kind::read && scalars_[x].id == 8) return compute(x);
    for (const Operand operand : scalars_[x].operands) read_arguments(operand);
  }

  /// Computes what it can of `x` before the loop over `axis`.
  void hoist(Operand x, int axis) {
    if (!visit(x)) return;
    const Scalar& scalar = scalars_[x];
    if ((scalar.axes & ~open_) == 0) return compute(x);
    if (step_along(scalar, axis) == 0) {
      for (const Operand operand : scalar.operands) hoist(operand, axis);
      return;
    }
    compute(scalar.operands[0]);
    const Operand start = use(scalar.operands[0]);
    const int64_t own = allocate(x);
    if (own != start.reg) code_.set(static_cast<int>(own), start);
  }

  void compute(Operand x) {
    if (x.reg == 0 || states_[x.reg].reg != 0 || scalars_[x].kind == Kind::machine) return;
    const Scalar& scalar = scalars_[x];
    if (scalar.kind == Kind::affine) throw std::logic_error("an index is used outside its loop");
    for (const Operand operand : scalar.operands) compute(operand);
    std::array from = scalar.operands;
    for (Operand& operand : from) operand = use(operand, !states_[x.reg].was_computed);
    if (scalar.kind == Kind::compute) {
      return code_.scalar({scalar.id, allocate(x), from[0], from[1], from[2]});
    }
    // Anything but the table of arguments may have been written by the phase before.
    const bool waits = scalar.id != 8 && !std::exchange(has_begun_, true);
    if (waits) code_.sync({.signal = kSequencerMayRead, .engine = arch::Engine::load});
    code_.read({waits ? kSequencerMayRead : 0, allocate(x), from[0], scalar.id});
  }

  /// With its register, which is free again after its last use unless a loop comes back for it.
  Operand use(Operand x, bool counts = true) {
    if (x.reg == 0) return x;
    if (scalars_[x].kind == Kind::machine) return arch::reg(scalars_[x].id) + x.constant;
    State& state = states_[x.reg];
    const Operand bound = arch::reg(state.reg) + x.constant;
    if (counts && state.depth == depth_ && --state.uses == 0) release(state);
    return bound;
  }

  int64_t allocate(Operand x) {
    const int number = std::countr_one(taken_);
    if (number == arch::kScalarRegisters) throw Error("there are too few scalar registers");
    taken_ |= only(number);
    size_.registers = std::max<int64_t>(size_.registers, number + 1);
    states_[x.reg].depth = depth_;
    states_[x.reg].was_computed = true;
    return states_[x.reg].reg = number;
  }

  void release(State& state) { taken_ &= ~only(std::exchange(state.reg, 0)); }

  const tile::Scalars& scalars_;
  ProgramBuilder& code_;
  std::vector<State> states_;  // by the scalars' numbers
  uint64_t taken_;             // a bit for each register
  CodeSize size_;
  size_t depth_ = 0;
  AxisSet open_ = 0;
  int64_t visit_ = 1;
  bool has_begun_ = false;
};

}  // namespace

CodeSize encode(const Steps& steps, const tile::Scalars& scalars, int64_t first_register,
                ProgramBuilder& code) {
  if (first_register >= arch::kScalarRegisters) throw Error("there are too few scalar registers");
  return Encoder(scalars, first_register, code).encode(steps.list);
}

}  // namespace tilery::compiler
