#include "schedule/nest/mapped_kernel.hpp"

#include <algorithm>

#include "schedule/nest/cost.hpp"
#include "schedule/nest/mapping_text.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

MappedKernel::MappedKernel(Problem unmapped, Mapping chosen, const arch::ChipSpec& target)
    : chip(target),
      problem(std::move(unmapped)),
      mapping(std::move(chosen)),
      plan(present(plan_tile(problem, mapping.tiling, chip))),
      needs(problem, plan, mapping, chip) {}

Traffic MappedKernel::traffic() const {
  return CostModel(problem, plan, chip).traffic(mapping, needs);
}

double MappedKernel::cycles_after_loading() const {
  return CostModel(problem, plan, chip).cycles_after_loading(mapping, needs);
}

int64_t MappedKernel::scratchpad_end() const { return needs.scratchpad_bytes(); }

bool MappedKernel::uses(arch::Engine::Code engine) const {
  return std::ranges::count(plan.steps, engine, &Step::engine) > 0;
}

std::string MappedKernel::summary() const {
  std::string text = describe(problem.kernel, mapping);
  if (kernel().lookup) text += ", stationary read by index";
  const bool leaves = problem.residents.contains(kernel().output.buffer);
  if (problem.residents.size() > (leaves ? 1 : 0)) text += ", input in the scratchpad";
  return leaves ? text + ", result left in the scratchpad" : text;
}

std::string MappedKernel::loop_nest() const {
  return describe_loops(problem, plan, mapping, needs);
}

void MappedKernel::set_packed_buffer(int tile, int buffer) {
  std::ranges::find(plan.variables, TilePlan::packed_buffer(tile), &Variable::owner)->owner =
      buffer;
}

int64_t MappedKernel::packed_bytes(int tile) const {
  int64_t bytes = plan.tiles[tile].bytes();
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (!contains(plan.tiles[tile].axes, axis)) continue;
    bytes *= arch::ceil_div(problem.kernel.extents[axis], plan.sizes[axis]);
  }
  return bytes;
}

}  // namespace tilery::compiler
