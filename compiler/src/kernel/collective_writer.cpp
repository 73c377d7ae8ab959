// The part of `ScheduleWriter` that writes collectives.
#include <algorithm>

#include "kernel/bracket.hpp"
#include "kernel/collective.hpp"
#include "kernel/schedule_writer.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using ir::Collective;

/// Whether the elements of a load, in some order of its axes, are consecutive in its buffer. The
/// first axis must be the outermost if it `has_rows`. Others may be broadcast.
bool is_one_stretch(const Fragment& value, bool has_rows) {
  if (!value.is_load() || !value.root().access.guards.empty()) return false;
  const Shape& steps = value.root().access.address.steps;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (steps[axis] != 0 && value.shape[axis] > 1)
      axes.emplace_back(steps[axis], value.shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t elements = 1;
  for (const auto& [step, extent] : axes) {
    if (step != elements) return false;
    elements *= extent;
  }
  return !has_rows || (steps[0] != 0 && steps[0] == axes.back().first);
}

int64_t stretch_length(const Fragment& load) {
  const auto [first, last] = reach(load.root().access.address, load.shape);
  return last - first + 1;
}

}  // namespace

// Every chip lays the operand out alike, so it travels as it lies, and the result keeps its layout.
Fragment ScheduleWriter::collective(std::span<const Fragment> operands, int node,
                                    const arch::ChipSpec& chip) {
  const ir::Node& made = graph_.nodes()[node];
  const auto& op = std::get<Collective>(made.primitive);
  if (made.type.elements() == 0) return Fragment::constant(0, made.type);
  const bool is_passed = op.kind == Collective::send || op.kind == Collective::receive;
  const bool has_rows = op.kind == Collective::reduce_scatter || op.kind == Collective::all_to_all;

  // What is sent and what is received are different values, so they agree on a layout.
  Fragment operand = operands[0];
  if (!is_passed && !is_one_stretch(operand, has_rows)) {
    const bool is_in_rows = has_rows && natural_order(operand).front() != 0;
    if (!is_in_rows) operand = store(operand, node);
  }
  if (is_passed || !is_one_stretch(operand, has_rows)) operand = store_row_major(operand, node);

  Access access = operand.root().access;
  const int64_t elements = stretch_length(operand);
  const bool is_static = schedule_.buffers[access.buffer].is_static && !is_passed;
  Kernel kernel{
      .extents = {elements}, .is_setup = is_static, .source = made.source, .collective = op};
  const auto add_load = [&](const Access& from, int64_t step, DType dtype) {
    kernel.expression.add(Term::load({from.buffer, {from.address.offset, {step}}}, dtype));
  };
  add_load(operands[1].root().access, 0, DType::int32);
  if (op.kind == Collective::send) {
    if (received_.empty() || received_.front() != operands[2].root().access.buffer) {
      throw Error("send: a graph's sends must come in the order of their receives");
    }
    received_.erase(received_.begin());
    // Another step keeps this term apart from the operand's, which may have the same buffer.
    add_load(operands[2].root().access, 0, made.type.dtype);
    add_load(access, 1, made.type.dtype);
    kernel.output = {add_nothing(schedule_.buffers), {0, {1}}};
    schedule_.kernels.push_back(std::move(kernel));
    return operand;
  }
  add_load(access, 1, made.type.dtype);

  const int64_t bytes = collective_bytes(kernel);
  access.address.offset = 0;
  access.buffer =
      add_buffer(op.kind == Collective::reduce_scatter ? bytes / op.chips : bytes, is_static);
  versions_.insert(access.buffer);  // so that an output needs no copy
  kernel.output = {access.buffer, {0, {1}}};
  if (const int64_t inbox = algorithm_of(kernel, chip).inbox; inbox > 0) {
    kernel.inbox = add_buffer(inbox, is_static);
  }
  if (op.kind == Collective::receive) received_.push_back(access.buffer);
  if (const auto overlap = schedule_.kernels.empty()
                               ? std::nullopt
                               : overlap_of(schedule_.kernels.back(), kernel, chip)) {
    int64_t& room = schedule_.buffers[operand.root().access.buffer].bytes;
    room = arch::round_up(room, overlap->block * op.chips);
  }
  schedule_.kernels.push_back(std::move(kernel));

  Shape& steps = access.address.steps;
  if (op.kind == Collective::all_gather) steps.insert(steps.begin(), elements);
  if (op.kind == Collective::reduce_scatter) steps.erase(steps.begin());
  return Fragment::load(access, made.type);
}

}  // namespace tilery::compiler
