#include "schedule/collective/overlap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "lower/core_writer.hpp"
#include "schedule/collective/collective.hpp"
#include "schedule/collective/members.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using tile::Operand;

/// The dimension of a store that runs over rows of `row` elements, which it is given if it has
/// merged them with another, or has only one.
std::optional<size_t> rows_dimension(tile::Copy& copy, int64_t row) {
  size_t used = 0;
  for (size_t d = 0; d < arch::kDims; ++d) {
    if (copy.size[d] == Operand(1)) continue;
    if (copy.global_stride[d] == Operand(row)) return d;
    used = d + 1;
  }
  // Dimension 0 is the one that runs along a row.
  const size_t spare = std::max<size_t>(used, 1);
  if (spare == arch::kDims) return std::nullopt;
  copy.global_stride[spare] = row;
  copy.local_stride[spare] = 0;
  for (size_t d = 0; d < used; ++d) {
    const int64_t stride = copy.global_stride[d].constant;
    if (copy.size[d].reg != 0) return std::nullopt;
    if (copy.size[d].constant * stride <= row) continue;
    if (stride > row || row % stride != 0 || copy.size[d].constant % (row / stride) != 0)
      return std::nullopt;
    copy.size[spare] = copy.size[d].constant / (row / stride);
    copy.size[d] = row / stride;
    copy.local_stride[spare] = copy.local_stride[d].constant * (row / stride);
  }
  return spare;
}

/// Makes the product's store a loop over the members, each of which gets its own rows of the tile.
/// Row `i` lands on member `i % chips`, in the sender's place in its round.
bool scatter_store(tile::Program& program, const Kernel& product, const ir::Collective& groups,
                   int64_t block) {
  tile::Op& op = program.ops.back();
  auto* copy = std::get_if<tile::Copy>(&op.fields);
  if (copy == nullptr || op.engine != arch::Engine::store || op.lag > 0 ||
      copy->indexed != Operand(0)) {
    return false;
  }
  const int64_t bytes = arch::element_bytes(copy->type.constant);
  const std::optional<size_t> rows = rows_dimension(*copy, block / bytes);
  // The transposer needs consecutive rows.
  if (!rows || copy->local_stride[0] != Operand(1)) return false;

  tile::Scalars& scalars = program.scalars;
  const Members members(scalars, groups);
  const int64_t chips = groups.chips;
  const size_t axis = program.add_loop({chips});
  op.loops |= only(axis);
  const Operand steps = scalars.along(axis);
  const Operand member = members.after(steps);
  const Operand offset = scalars.mul(scalars.buffer(product.output.buffer), -1, copy->global);
  const Operand origin = scalars.divide(scalars.divide(offset, bytes), block / bytes);
  const Operand skipped = scalars.remainder(scalars.mul(origin, chips - 1, member), chips);

  const Operand moved =
      scalars.compute(arch::ScalarOp::add, skipped, members.own, scalars.mul(member, -1));
  copy->global = scalars.mul(members.code_after(steps, true), arch::chip_base(1),
                             scalars.mul(moved, block, copy->global));
  const int64_t local_stride = copy->local_stride[*rows].constant;
  // This changes in the innermost loop, so it sees the slot that is in use.
  copy->local = scalars.mul(skipped, local_stride * bytes, copy->local);
  copy->size[*rows] =
      scalars.divide(scalars.mul(skipped, -1, copy->size[*rows] + (chips - 1)), chips);
  copy->global_stride[*rows] = block / bytes * chips;
  copy->local_stride[*rows] = local_stride * chips;
  return true;
}

void overlap(Phases& producer, Phase& collective, const std::vector<Buffer>& buffers,
             const arch::ChipSpec& chip) {
  Phase scattering = producer.back();
  const auto algorithm = overlap_of(scattering.kernel, collective.kernel, chip);
  const ir::Collective& groups = present(collective.kernel.collective);
  const int operand = scattering.kernel.output.buffer;
  if (!algorithm || buffers[operand].bytes % (algorithm->block * groups.chips) != 0 ||
      !scatter_store(scattering.program, scattering.kernel, groups, algorithm->block) ||
      !fits_sequencer(scattering, chip)) {
    return;
  }
  Kernel kernel = collective.kernel;
  kernel.inbox = operand;
  kernel.announced_before = 1;
  Phase gathering = collective_phase(kernel, *algorithm, buffers, chip);
  // Buffers that stay in the scratchpads have their places already.
  gathering.ceiling = collective.ceiling;
  if (gathering.scratchpad_bytes > gathering.ceiling) return;
  scattering.summary += fmt::format(", scattered to {} chips", groups.chips);
  producer.back() = std::move(scattering);
  collective = std::move(gathering);
}

}  // namespace

void overlap_collectives(std::vector<Phases>& kernels, const std::vector<Buffer>& buffers,
                         const arch::ChipSpec& chip) {
  std::map<int, int> users;
  for (const Phases& phases : kernels) {
    for (const Phase& phase : phases) {
      for (const int id : phase.kernel.buffers()) ++users[owner(buffers, id)];
    }
  }
  Phases* before = nullptr;
  for (Phases& phases : kernels) {
    const Kernel& kernel = phases.back().kernel;
    if (kernel.is_setup) continue;
    if (before != nullptr && kernel.collective) {
      const int operand = kernel.root().access.buffer;
      if (users[operand] == 2 && buffers[operand].home != Buffer::Home::argument)
        overlap(*before, phases.back(), buffers, chip);
    }
    before = &phases;
  }
}

}  // namespace tilery::compiler
