#include "codegen/bindings.hpp"

#include <algorithm>

#include "mapping/cost.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

using arch::Operand;
using arch::ScalarOp;

Bindings::Bindings(const MappedKernel& kernel, const std::vector<Buffer>& buffers, int64_t core,
                   ProgramBuilder& code)
    : kernel_(kernel),
      code_(code),
      next_register_(arch::kScalarRegisters - kKernelRegisters),
      swings_(kernel.plan.tiles.size()) {
  share_out_tiles(core);
  for (const Variable& variable : kernel.plan.variables) {
    switch (variable.kind) {
      case Variable::Kind::position: values_.push_back(bind_position(variable, buffers)); break;
      case Variable::Kind::size: values_.push_back(bind_size(variable)); break;
      case Variable::Kind::tile: values_.push_back(bind_tile(variable.owner)); break;
    }
  }
}

void Bindings::share_out_tiles(int64_t core) {
  for (size_t axis = 0; axis < kernel_.problem.rank(); ++axis) {
    const int64_t extent = kernel_.problem.kernel.extents[axis];
    const int64_t size = kernel_.plan.sizes[axis];
    const int64_t tiles = arch::ceil_div(extent, size);
    const int64_t parts = kernel_.mapping.split[axis];
    const int64_t part = core % parts;
    core /= parts;
    first_.push_back(tiles * part / parts);
    counts_.push_back(tiles * (part + 1) / parts - first_[axis]);
    const bool changes = counts_[axis] > 1 && (first_[axis] + counts_[axis]) * size > extent;
    sizes_.push_back(changes ? take_register() : std::min(size, extent - first_[axis] * size));
    remaining_.push_back(changes ? take_register() : 0);
  }
}

Operand Bindings::bind_position(const Variable& variable, const std::vector<Buffer>& buffers) {
  Operand value;
  bool is_stepped = false;
  for (size_t axis = 0; axis < first_.size(); ++axis) {
    value.constant += variable.steps[axis] * first_[axis];
    is_stepped |= variable.steps[axis] != 0 && counts_[axis] > 1;
  }
  if (variable.owner >= 0) {
    const Buffer& buffer = buffers[variable.owner];
    switch (buffer.home) {
      case Buffer::Home::argument:
        value.reg = take_register().reg;
        code_.read({.dst = value.reg,
                    .address = arch::reg(Executable::kTableRegister) + 8 * buffer.place});
        return value;
      case Buffer::Home::workspace: value.reg = Executable::kWorkspaceRegister; break;
      case Buffer::Home::prepared: value.reg = Executable::kPreparedRegister; break;
      case Buffer::Home::shared_sram: value.constant += arch::kSharedSramBase; break;
    }
    value.constant += buffer.place;
  }
  if (!is_stepped) return value;
  const Operand own = take_register();
  code_.set(static_cast<int>(own.reg), arch::reg(value.reg));
  return own + value.constant;
}

AxisSet Bindings::changing(const Variable& variable) const {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    if (variable.steps[axis] != 0 && sizes_[axis].reg != 0) axes |= only(axis);
  }
  return axes;
}

Operand Bindings::bind_size(const Variable& variable) {
  Operand value = changing(variable) != 0 ? take_register() : 0;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    value.constant += variable.steps[axis] * sizes_[axis].constant;
  }
  return value;
}

Operand Bindings::bind_tile(int tile) {
  const std::vector<Tile>& tiles = kernel_.plan.tiles;
  int64_t address = tiles[tile].in_accumulators ? arch::kAccumulatorBase : arch::kScratchpadBase;
  for (int earlier = 0; earlier < tile; ++earlier) {
    if (tiles[earlier].in_accumulators != tiles[tile].in_accumulators) continue;
    address += tiles[earlier].bytes() * tiles[earlier].copies(kernel_.mapping);
  }
  if (tiles[tile].copies(kernel_.mapping) > 1) {
    swings_[tile] = take_register();
    code_.set(static_cast<int>(swings_[tile].reg), 0);
  }
  return swings_[tile] + address;
}

void Bindings::before_loop(size_t loop) {
  const size_t axis = kernel_.mapping.loops[loop];
  if (remaining_[axis].reg == 0) return;
  code_.set(static_cast<int>(remaining_[axis].reg),
            kernel_.problem.kernel.extents[axis] - first_[axis] * kernel_.plan.sizes[axis]);
}

void Bindings::begin_iteration(size_t loop) {
  const size_t loop_axis = kernel_.mapping.loops[loop];
  if (remaining_[loop_axis].reg == 0) return;
  code_.scalar({.op = ScalarOp::min,
                .dst = sizes_[loop_axis].reg,
                .a = remaining_[loop_axis],
                .b = kernel_.plan.sizes[loop_axis]});
  // A size is worked out in the innermost loop that changes it.
  for (size_t i = 0; i < values_.size(); ++i) {
    const Variable& variable = kernel_.plan.variables[i];
    if (variable.kind != Variable::Kind::size) continue;
    const AxisSet axes = changing(variable);
    if (kernel_.mapping.depth_of(axes) != loop + 1) continue;
    Operand sum = 0;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      if (!contains(axes, axis)) continue;
      code_.scalar({ScalarOp::mul, values_[i].reg, sizes_[axis], variable.steps[axis], sum});
      sum = arch::reg(values_[i].reg);
    }
  }
}

std::vector<Operand> Bindings::steps(size_t loop) const {
  const std::vector<size_t>& loops = kernel_.mapping.loops;
  const size_t axis = loops[loop];
  std::vector<Operand> result;
  if (remaining_[axis].reg != 0) result.push_back(remaining_[axis] - kernel_.plan.sizes[axis]);
  for (size_t i = 0; i < values_.size(); ++i) {
    const Variable& variable = kernel_.plan.variables[i];
    if (variable.kind != Variable::Kind::position) continue;
    const auto moved = [&](size_t along) { return counts_[along] > 1 ? variable.steps[along] : 0; };
    // The loop inside this one has run to its end, and that is taken back here.
    int64_t step = moved(axis);
    if (loop + 1 < loops.size()) step -= moved(loops[loop + 1]) * count(loop + 1);
    if (step != 0) result.push_back(arch::reg(values_[i].reg) + step);
  }
  return result;
}

void Bindings::swap_copies(int tile) {
  const Operand swing = swings_[tile];
  if (swing.reg == 0) return;
  code_.scalar({ScalarOp::sub, swing.reg, kernel_.plan.tiles[tile].bytes(), swing});
}

}  // namespace tilery::compiler
