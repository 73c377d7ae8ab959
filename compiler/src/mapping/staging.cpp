#include "mapping/staging.hpp"

#include <algorithm>

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Each panel has code of its own.
constexpr int64_t kMostPanels = 64;
// A panel's tiles may be padded past the room there is, and then a narrower one is tried.
constexpr int kAttempts = 3;

/// The operand's longest axis that is not summed over and that no padding depends on.
std::optional<size_t> panel_axis(const Problem& problem, int term) {
  AxisSet allowed = problem.axes[term] & ~problem.kernel.reduced;
  for (const Term& each : problem.kernel.expression.terms()) {
    for (const Guard& guard : each.access.guards) allowed &= ~axes_of(guard.steps);
  }
  std::optional<size_t> longest;
  const Shape& extents = problem.kernel.extents;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (contains(allowed, axis) && (!longest || extents[axis] > extents[*longest])) longest = axis;
  }
  return longest;
}

Kernel slice(Kernel kernel, size_t axis, int64_t first, int64_t extent) {
  kernel.extents[axis] = extent;
  Substitution change(kernel.extents.size(), kernel.extents);
  for (size_t each = 0; each < kernel.extents.size(); ++each) change.rename(each, each);
  change.old_axes[axis].offset = first;
  kernel.expression = kernel.expression.substitute(change);
  kernel.output = *substitute(kernel.output, change);
  return kernel;
}

int64_t operand_bytes(const Problem& problem, int term) {
  int64_t bytes = arch::element_bytes(chip_type(problem.kernel.expression[term].dtype));
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (contains(problem.axes[term], axis)) bytes *= problem.kernel.extents[axis];
  }
  return bytes;
}

/// No staged mapping takes fewer cycles: the copy comes first, then the arithmetic or the reads.
double staged_floor(const Problem& problem, int term, const arch::ChipSpec& chip) {
  const auto bytes = static_cast<double>(operand_bytes(problem, term));
  const Expression& expression = problem.kernel.expression;
  const DType multiplied = expression[expression[problem.contraction].arguments[0]].dtype;
  const double peak = chip.peak_flops(chip_type(multiplied));
  return bytes / chip.dram_bandwidth() * chip.clock +
         std::max(static_cast<double>(problem.kernel.flops) / peak * chip.clock,
                  bytes / static_cast<double>(chip.core.count * chip.network.port_width));
}

}  // namespace

double Phases::estimate() const {
  double cycles = 0;
  for (const MappedKernel& kernel : kernels) {
    // A staged kernel's estimate covers its copy, since its tiles decide how fast that is.
    if (!kernel.problem.packs_output) cycles += kernel.mapping.estimate;
  }
  return cycles;
}

Phases Stager::map(const Kernel& kernel) {
  const Problem problem(kernel, buffers_, pack_weights_);
  const std::optional<Mapping>& plain = mapper_.map(problem);
  Phases best;
  if (!plain) return best;
  best.kernels.emplace_back(problem, *plain, chip_);
  if (problem.contraction < 0 || kernel.spare_sram.bytes == 0) return best;

  for (const int tile : {1, 0}) {
    const int term = kernel.expression[problem.contraction].arguments[tile];
    const std::optional<size_t> axis = panel_axis(problem, term);
    if (!problem.in_dram[term] || !problem.can_pack(term) || !axis ||
        staged_floor(problem, term, chip_) >= best.estimate()) {
      continue;
    }
    const int64_t extent = kernel.extents[*axis];
    const int64_t granule = granules(problem, plain->tiling.lane_axis, chip_)[*axis];
    const int64_t fewest = arch::ceil_div(operand_bytes(problem, term), kernel.spare_sram.bytes);
    for (int64_t panels = fewest; panels < fewest + kAttempts && panels <= kMostPanels; ++panels) {
      Phases staged =
          in_panels(kernel, tile, *axis, arch::round_up(arch::ceil_div(extent, panels), granule));
      if (staged.kernels.empty()) continue;
      if (staged.estimate() < best.estimate()) best = std::move(staged);
      break;
    }
  }
  return best;
}

Phases Stager::in_panels(const Kernel& kernel, int tile, size_t axis, int64_t width) {
  const int64_t extent = kernel.extents[axis];
  if (width == 1 || extent % width == 1) return {};  // a kernel's axes are longer than 1
  const auto buffer = static_cast<int>(buffers_.size());
  buffers_.push_back(kernel.spare_sram);
  Phases phases;
  for (int64_t first = 0; first < extent; first += width) {
    Problem panel(slice(kernel, axis, first, std::min(width, extent - first)), buffers_,
                  pack_weights_);
    const int term = panel.kernel.expression[panel.contraction].arguments[tile];
    panel.stages_packed = std::ranges::count(panel.packed, term) > 0;
    if (!panel.stages_packed) panel.packed.push_back(term);
    panel.staged = term;
    const std::optional<Mapping>& mapping = mapper_.map(panel);
    if (!mapping) return {};
    MappedKernel user(std::move(panel), *mapping, chip_);
    if (user.packed_bytes(tile) > kernel.spare_sram.bytes) return {};
    user.set_packed_buffer(tile, buffer);
    phases.kernels.push_back(packing_kernel(user, tile, buffer, buffers_, chip_));
    phases.kernels.push_back(std::move(user));
  }
  return phases;
}

}  // namespace tilery::compiler
