#include "fuse/spread.hpp"

#include <algorithm>

#include "fuse/factored.hpp"
#include "lanes/lane_program.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {

int64_t map_cycles(MapOp op, DType from, DType to, size_t operands) {
  LaneProgram program;
  std::vector<Lane> inputs;
  while (inputs.size() < operands) inputs.push_back(program.input(static_cast<int>(inputs.size())));
  const auto steps = program.assemble(write_map(program, op, from, to, inputs));
  int64_t cycles = 0;
  for (const arch::LaneStep& step : present(steps)) {
    cycles += arch::lane_ops()[static_cast<size_t>(step.op)].cycles;
  }
  return cycles;
}

bool outruns_dram(int64_t cycles, DType dtype, const arch::ChipSpec& chip) {
  const double making =
      static_cast<double>(cycles) / static_cast<double>(chip.core.count * chip.core.vector.lanes);
  return making <=
         static_cast<double>(chip_bytes({dtype, {}})) * chip.clock / chip.memory_bandwidth();
}

bool outlasts_a_kernel(int64_t bytes, const arch::ChipSpec& chip) {
  constexpr double kCycles = 1000;
  return static_cast<double>(bytes) * chip.clock > kCycles * chip.memory_bandwidth();
}

bool is_quicker_made_than_read(const Fragment& value, const arch::ChipSpec& chip) {
  const Expression& expression = value.expression;
  if (!value.hidden.empty() || expression.size() > kMaxSpreadTerms) return false;
  int64_t cycles = 0;
  for (const Term& term : expression.terms()) {
    if (term.kind == Term::Kind::map) {
      const DType from = expression[term.arguments.back()].dtype;
      cycles += map_cycles(term.map_op, from, term.dtype, term.arguments.size());
    } else if (term.kind == Term::Kind::load &&
               distinct_elements(Fragment::load(term.access, value.type())) * kSpread >
                   distinct_elements(value)) {
      return false;
    }
  }
  return outruns_dram(cycles, value.root().dtype, chip);
}

bool only_spreads_totals(const Fragment& value) {
  AxisSet row = 0;
  for (const size_t axis : value.row_axes()) row |= only(axis);
  return row != 0 && std::ranges::none_of(value.expression.terms(), [&](const Term& term) {
           return term.kind == Term::Kind::load && (term.access.axes() & row) != 0;
         });
}

}  // namespace tilery::compiler
