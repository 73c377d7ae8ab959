#include "lower/bindings.hpp"

#include <algorithm>

#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

using arch::Operand;
using arch::ScalarOp;

Share::Share(const MappedKernel& kernel, int64_t number) : core(number) {
  for (size_t axis = 0; axis < kernel.problem.rank(); ++axis) {
    const int64_t tiles = arch::ceil_div(kernel.kernel().extents[axis], kernel.plan.sizes[axis]);
    const int64_t split = kernel.mapping.split[axis];
    const int64_t part = parts.emplace_back(number % split);
    number /= split;
    first.push_back(tiles * part / split);
    counts.push_back(tiles * (part + 1) / split - first[axis]);
  }
}

LoopCounts Share::loop_counts(const Mapping& mapping) const {
  LoopCounts result{};
  for (size_t loop = 0; loop < mapping.loops.size(); ++loop)
    result[loop] = counts[mapping.loops[loop]];
  return result;
}

Bindings::Bindings(const MappedKernel& kernel, const std::vector<Buffer>& buffers,
                   const Share& share, std::vector<size_t> loops, Registers& registers,
                   ProgramBuilder& code)
    : kernel_(kernel),
      buffers_(buffers),
      share_(share),
      loops_(std::move(loops)),
      registers_(registers),
      code_(code),
      values_(kernel.plan.variables.size()),
      is_declared_(values_.size()) {
  for (size_t axis = 0; axis < kernel.problem.rank(); ++axis) {
    const int64_t size = kernel.plan.sizes[axis];
    const int64_t remaining = kernel.kernel().extents[axis] - share.first[axis] * size;
    const bool changes = share.counts[axis] > 1 && share.counts[axis] * size > remaining &&
                         std::ranges::count(loops_, axis) > 0;
    sizes_.push_back(changes ? registers.take() : std::min(size, remaining));
    remaining_.push_back(changes ? registers.take() : 0);
  }
}

void Bindings::declare(const Step& step, const std::vector<Operand>& tiles) {
  const auto declare_all = [&]<template <class> class Fields>(const Fields<Operand>& fields) {
    for (const Operand operand : std::bit_cast<arch::Slots<Fields, Operand>>(fields)) {
      if (operand.reg != 0) declare(operand.reg - 1, tiles);
    }
  };
  std::visit(declare_all, step.fields);
}

void Bindings::declare(size_t index, const std::vector<Operand>& tiles) {
  if (is_declared_[index]) return;
  is_declared_[index] = true;
  const Variable& variable = kernel_.plan.variables[index];
  switch (variable.kind) {
    case Variable::Kind::position: values_[index] = bind_position(variable); break;
    case Variable::Kind::size: values_[index] = bind_size(variable); break;
    case Variable::Kind::tile: values_[index] = tiles[variable.owner]; break;
  }
}

Operand Bindings::bind_position(const Variable& variable) {
  Operand value;
  bool is_stepped = false;
  for (size_t axis = 0; axis < share_.first.size(); ++axis) {
    value.constant += variable.steps[axis] * share_.first[axis];
    is_stepped |= variable.steps[axis] != 0 && share_.counts[axis] > 1;
  }
  const auto& residents = kernel_.problem.residents;
  if (const auto resident = residents.find(variable.owner); resident != residents.end()) {
    value.constant += arch::kScratchpadBase + resident->second[share_.core];
  } else if (variable.owner >= 0) {
    const Buffer& buffer = buffers_[variable.owner];
    switch (buffer.home) {
      case Buffer::Home::argument:
        value.reg = registers_.take().reg;
        code_.read({.dst = value.reg,
                    .address = arch::reg(Executable::kTableRegister) + 8 * buffer.place});
        return value;
      case Buffer::Home::workspace: value.reg = Executable::kWorkspaceRegister; break;
      case Buffer::Home::prepared: value.reg = Executable::kPreparedRegister; break;
      case Buffer::Home::shared_sram: value.constant += arch::kSharedSramBase; break;
    }
    value.constant += buffer.place;
  }
  return is_stepped ? registers_.take(arch::reg(value.reg)) + value.constant : value;
}

AxisSet Bindings::changing(const Variable& variable) const {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    if (variable.steps[axis] != 0 && sizes_[axis].reg != 0) axes |= only(axis);
  }
  return axes;
}

Operand Bindings::bind_size(const Variable& variable) {
  Operand value = changing(variable) != 0 ? registers_.take() : 0;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    value.constant += variable.steps[axis] * sizes_[axis].constant;
  }
  return value;
}

void Bindings::before_loop(size_t loop) {
  const size_t axis = loops_[loop];
  if (remaining_[axis].reg == 0) return;
  code_.set(static_cast<int>(remaining_[axis].reg),
            kernel_.problem.kernel.extents[axis] - share_.first[axis] * kernel_.plan.sizes[axis]);
}

void Bindings::begin_iteration(size_t loop) {
  const size_t loop_axis = loops_[loop];
  if (remaining_[loop_axis].reg == 0) return;
  code_.scalar({.op = ScalarOp::min,
                .dst = sizes_[loop_axis].reg,
                .a = remaining_[loop_axis],
                .b = kernel_.plan.sizes[loop_axis]});
  // A size is worked out in the innermost loop that changes it.
  for (size_t i = 0; i < values_.size(); ++i) {
    const Variable& variable = kernel_.plan.variables[i];
    if (!is_declared_[i] || variable.kind != Variable::Kind::size) continue;
    const AxisSet axes = changing(variable);
    const size_t depth = kernel_.mapping.depth_of(axes);
    if (depth == 0 || kernel_.mapping.loops[depth - 1] != loop_axis) continue;
    Operand sum = 0;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      if (!contains(axes, axis)) continue;
      code_.scalar({ScalarOp::mul, values_[i].reg, sizes_[axis], variable.steps[axis], sum});
      sum = arch::reg(values_[i].reg);
    }
  }
}

std::vector<Operand> Bindings::steps(size_t loop) const {
  const size_t axis = loops_[loop];
  std::vector<Operand> result;
  if (remaining_[axis].reg != 0) result.push_back(remaining_[axis] - kernel_.plan.sizes[axis]);
  for (size_t i = 0; i < values_.size(); ++i) {
    const Variable& variable = kernel_.plan.variables[i];
    if (!is_declared_[i] || variable.kind != Variable::Kind::position) continue;
    const auto moved = [&](size_t along) {
      return share_.counts[along] > 1 ? variable.steps[along] : 0;
    };
    // The loop inside this one has run to its end, and that is taken back here.
    int64_t step = moved(axis);
    if (loop + 1 < loops_.size()) step -= moved(loops_[loop + 1]) * count(loop + 1);
    if (step != 0) result.push_back(arch::reg(values_[i].reg) + step);
  }
  return result;
}

}  // namespace tilery::compiler
