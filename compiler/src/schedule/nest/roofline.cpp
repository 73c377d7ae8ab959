#include "schedule/nest/roofline.hpp"

#include <algorithm>

#include "schedule/nest/tile_plan.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

bool Roofline::suits(const Problem& problem) {
  return problem.contraction >= 0 && problem.kernel.is_nest();
}

Roofline::Roofline(const Problem& problem, const Shape& sizes, const arch::ChipSpec& chip)
    : problem_(problem), chip_(chip) {
  const Kernel& kernel = problem.kernel;
  const auto points = [&](AxisSet axes) {
    int64_t count = 1;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      count *= contains(axes, axis) ? sizes[axis] : 1;
    return count;
  };
  const std::vector<int>& operands = kernel.expression[problem.contraction].arguments;
  const AxisSet of_sums = problem.axes[problem.contraction];
  const AxisSet columns = of_sums & ~problem.axes[operands[0]];
  const AxisSet rows = of_sums & ~columns & ~problem.axes[operands[operands.size() == 3 ? 2 : 1]];
  const arch::ElementType type = Product(kernel).type;
  const int64_t depth = arch::pass_depth(chip, type);
  const int64_t width = chip.core.matrix.count * chip.core.matrix.columns;
  const int64_t abreast = std::clamp<int64_t>(width / points(columns), 1, chip.core.matrix.count);
  matmul_ = real(points(of_sums & ~rows & ~columns)) *
            real(arch::ceil_div(points(columns), width)) *
            real(arch::ceil_div(points(kernel.reduced), depth)) *
            std::max(real(points(rows) * arch::row_interval(type)) / real(abreast), real(depth));

  axes_.reserve(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t last = kernel.extents[axis] % sizes[axis];
    const bool is_linear = abreast == 1 && contains(of_sums & ~columns, axis);
    axes_.push_back({problem.tiles(axis, sizes[axis]), last != 0,
                     is_linear ? real(last) / real(sizes[axis]) : 0});
  }

  const auto element = [](const Term& term) {
    return real(arch::element_bytes(chip_type(term.dtype)));
  };
  copies_.reserve(problem.sides.size() + 1);
  for (int term = 0; term < kernel.expression.size(); ++term) {
    if (kernel.expression[term].kind != Term::Kind::load) continue;
    double bytes = element(kernel.expression[term]);
    for (const Side& side : problem.sides[term]) bytes *= real(side.length(sizes));
    loaded_ += bytes;
    copies_.push_back({problem.axes[term], bytes, problem.in_dram[term],
                       term == operands[0] || term == operands[1]});
  }
  const AxisSet stored = kernel.output.axes() & of_sums;
  copies_.push_back({.axes = stored,
                     .bytes = real(points(stored)) * element(kernel.root()),
                     .in_dram = problem.output_in_dram,
                     .is_store = true});
}

double Roofline::busiest(size_t axis, int64_t split, double last_share) const {
  const Axis& along = axes_[axis];
  const bool has_last = along.is_ragged && (split == 1 || along.count % split == 1);
  return real(arch::ceil_div(along.count, split)) - (has_last ? 1 - last_share : 0);
}

double Roofline::arithmetic(const Shape& split) const {
  double cycles = matmul_;
  for (size_t axis = 0; axis < axes_.size(); ++axis)
    cycles *= busiest(axis, split[axis], axes_[axis].last_share);
  return cycles;
}

double Roofline::floor(const Mapping& mapping) const {
  double own_bytes = 0;  // that the busiest core loads
  double dram_bytes = 0;
  for (const Copy& copy : copies_) {
    const AxisSet loops = loops_around(mapping, copy.axes);
    const AxisSet sweeps = copy.is_operand ? sweeps_of(mapping, copy.axes) : 0;
    // Ragged tiles are left out. Cores that need the same tile of an operand may fetch it once.
    double own = copy.bytes;
    double all = copy.bytes;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      const int64_t split = mapping.split[axis];
      const Axis& along = axes_[axis];
      if (contains(copy.axes, axis)) {
        own *= busiest(axis, split, 0);
        all *= real(along.count - (along.is_ragged ? 1 : 0));
      } else if (!copy.is_operand) {
        all *= real(split);
      }
    }
    double kept = copy.bytes;
    double own_repeats = 1;
    double mean_repeats = 1;
    for (const size_t axis : mapping.loops) {
      if (!contains(loops, axis)) break;
      const double trips = real(arch::ceil_div(axes_[axis].count, mapping.split[axis]));
      if (contains(copy.axes, axis)) {
        kept *= trips;
        continue;
      }
      kept = copy.bytes;
      own_repeats *= trips;
      mean_repeats *= real(axes_[axis].count) / real(mapping.split[axis]);
    }
    const bool stays =
        sweeps != 0 && kept + loaded_ - copy.bytes <= real(chip_.core.scratchpad.size);
    const bool stays_on_chip = stays || (sweeps != 0 && kept <= real(problem_.sram_room));
    if (!copy.is_store) own_bytes += stays ? own : own * own_repeats;
    if (copy.in_dram) dram_bytes += stays_on_chip ? all : all * mean_repeats;
  }
  // A direct multicast arrives by the store engines.
  const int64_t port = chip_.network.port_width * (chip_.core.count > 1 ? 2 : 1);
  const double dram = chip_.has_dram() ? dram_bytes / chip_.dram_bandwidth() * chip_.clock : 0;
  return std::max(CostModel::side_by_side(arithmetic(mapping.split), dram),
                  own_bytes / real(std::min(port, chip_.scratchpad_width())));
}

}  // namespace tilery::compiler
