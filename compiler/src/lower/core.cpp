#include "lower/core.hpp"

#include <limits>
#include <ranges>

#include "lower/reserved.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

using tile::Operand;
using Kind = tile::Scalar::Kind;

Core::Core(const tile::Program& whole, int64_t which, std::span<const Buffer> buffers)
    : program(whole),
      number(which),
      tiles(whole.tiles.size()),
      buffers_(buffers),
      own_(rebinder([this](size_t axis) { return iterations_[axis]; })),
      next_register_(kFirstPhaseRegister),
      next_semaphore_(kFirstPhaseSemaphore) {
  for (size_t axis = 0; axis < program.axes.size(); ++axis) {
    const int64_t split = program.axes[axis].split;
    Operand count = bind(program.axes[axis].count);
    const tile::Share share(count.constant, split, parts.emplace_back(which % split));
    which /= split;
    const bool takes_turns = count.reg != 0 && split > 1;
    if (takes_turns) count = scalars.divide(count + (split - 1 - parts.back()), split);
    if (count.reg == 0) scalars.bound(axis, (count = share.count).constant);
    if (count == Operand(0)) empty |= only(axis);
    if (count.reg != 0 || count.constant > 1) loops |= only(axis);
    counts.push_back(count);
    firsts_.push_back(takes_turns ? parts.back() : share.first);
    iterations_.push_back(contains(loops, axis) ? scalars.along(axis, takes_turns ? split : 1) : 0);
  }
}

tile::Rebinder Core::rebinder(const tile::Rebinder::Index& iteration) {
  return {program.scalars, scalars,
          [this, iteration](size_t axis) { return iteration(axis) + firsts_[axis]; },
          [this](const tile::Scalar& leaf) -> Operand {
            if (leaf.kind == Kind::by_core) return leaf.numbers[number];
            if (leaf.kind == Kind::chip) return scalars.leaf(Kind::machine, kChipRegister);
            return leaf.kind == Kind::tile ? tiles[leaf.id] : address_of(leaf.id);
          }};
}

Operand Core::address_of(int64_t buffer) {
  const bool is_known = buffer >= 0 && buffer < std::ssize(buffers_);
  const Buffer held =
      is_known ? buffers_[buffer] : Buffer{0, false, Buffer::Home::argument, buffer};
  const auto base = [this](int64_t reg) { return scalars.leaf(Kind::machine, reg); };
  if (const std::optional<Buffer::Alias>& alias = held.alias) {
    const auto in_row = [&](int64_t stride, Operand first) {
      return stride == 0 ? first
                         : scalars.mul(base(LoopRegisters(alias->depth).row), stride, first);
    };
    if (!alias->is_in_table) return in_row(alias->stride, address_of(alias->whole) + alias->offset);
    return scalars.read(
        in_row(8 * alias->stride, base(Executable::kTableRegister)) + 8 * held.place, 8);
  }
  switch (held.home) {
    case Buffer::Home::workspace: return base(Executable::kWorkspaceRegister) + held.place;
    case Buffer::Home::prepared: return base(Executable::kPreparedRegister) + held.place;
    case Buffer::Home::shared_sram: return arch::kSharedSramBase + held.place;
    case Buffer::Home::argument: break;
  }
  return scalars.read(base(Executable::kTableRegister) + 8 * held.place, 8);
}

tile::Rebinder Core::in_iteration(AxisSet over, Operand iteration) {
  std::vector<size_t> axes;
  Shape radices;
  for (const size_t axis : std::views::reverse(program.nesting)) {
    if (contains(over & loops, axis)) radices.push_back(counts[axes.emplace_back(axis)].constant);
  }
  const std::vector<Operand> digits = scalars.digits(iteration, radices);
  std::vector<Operand> indices(counts.size());
  for (size_t i = 0; i < axes.size(); ++i) indices[axes[i]] = digits[i];
  return rebinder([indices](size_t axis) { return indices[axis]; });
}

Operand Core::iteration(AxisSet over, int64_t scale) {
  Shape steps(counts.size());
  for (const size_t axis : std::views::reverse(program.nesting)) {
    if (contains(over & loops, axis))
      steps[axis] = std::exchange(scale, scale * counts[axis].constant);
  }
  return scalars.affine(0, std::move(steps));
}

int64_t Core::iterations(AxisSet over) const {
  int64_t count = (over & empty) == 0 ? 1 : 0;
  for (size_t axis = 0; count > 0 && axis < counts.size(); ++axis) {
    if (!contains(over, axis)) continue;
    if (counts[axis].reg != 0) return std::numeric_limits<int64_t>::max();
    count *= counts[axis].constant;
  }
  return count;
}

Operand Core::in_first(AxisSet over, int64_t value, Operand addend) {
  Shape steps(counts.size());
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (contains(over & loops, axis)) steps[axis] = -value;
  }
  return scalars.max(scalars.affine(value, std::move(steps)), 0, addend);
}

Operand Core::in_last(AxisSet over, int64_t value, Operand addend) {
  Shape steps(counts.size());
  Operand start = value;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (!contains(over & loops, axis)) continue;
    steps[axis] = value;
    start = scalars.mul(counts[axis] - 1, -value, start);
  }
  return scalars.max(scalars.affine(start, std::move(steps)), 0, addend);
}

Operand Core::variable(int64_t initial) {
  const Operand own = scalars.leaf(Kind::machine, next_register_++);
  set(initial_, own, initial);
  return own;
}

void Core::set(Steps& steps, Operand variable, Operand a, arch::ScalarOp::Code op,
               Operand b) const {
  steps.add(arch::Opcode::scalar, arch::ScalarFields<Operand>{op, scalars[variable].id, a, b});
}

bool Core::varies(Operand x) const {
  if (x.reg == 0) return false;
  return scalars[x].kind == Kind::machine ? scalars[x].id >= kFirstPhaseRegister
                                          : scalars[x].axes != 0;
}

int64_t Core::take_semaphores(int64_t count) {
  if (next_semaphore_ + count > arch::kSemaphores) throw Error("there are too few semaphores");
  return int64_t{1} << std::exchange(next_semaphore_, next_semaphore_ + count);
}

CodeSize Core::encode(const Steps& steps, ProgramBuilder& code) {
  compiler::encode(std::exchange(initial_, {}), scalars, next_register_, code);
  return compiler::encode(steps, scalars, next_register_, code);
}

}  // namespace tilery::compiler
