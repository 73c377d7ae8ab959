#include "schedule/nest/nest_builder.hpp"

#include <algorithm>
#include <ranges>

#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

PackedWeight packed_weight(const TilePlan::Packed& packed, const Shape& sizes) {
  const Kernel& user = packed.problem->kernel;
  const auto along = [&](const Shape& values) {
    Shape picked;
    for (const size_t axis : std::views::reverse(packed.axes)) picked.push_back(values[axis]);
    return picked;
  };
  Term load = user.expression[packed.term];
  load.access.address.steps = along(load.access.address.steps);
  return {load, along(user.extents), along(sizes), user.source};
}

/// Whether the buffer is an operand whose tile must lie as another does: one that passes through
/// the lanes, or one of a product with scales.
bool has_twin(const Problem& problem, int buffer) {
  if (problem.producer && has_twin(*problem.producer, buffer)) return true;
  if (problem.contraction < 0) return false;
  const Expression& terms = problem.kernel.expression;
  const std::vector<int>& operands = terms[problem.contraction].arguments;
  const auto is_read = [&](int operand) { return terms[operand].reads(buffer); };
  if (problem.kernel.is_scaled()) return std::ranges::any_of(operands, is_read);
  return operands.size() > 2 && is_read(operands[1]);
}

void add_signature(const Problem& problem, Shape& key) {
  key.insert(key.end(), {problem.output_in_dram, problem.last_state_in_dram, problem.sram_room,
                         std::ssize(problem.packed)});
  key.insert(key.end(), problem.packed.begin(), problem.packed.end());
  key.insert(key.end(), problem.in_dram.begin(), problem.in_dram.end());
  if (const auto& lookup = problem.kernel.lookup) {
    key.insert(key.end(), {lookup->operand, lookup->stride});
  }
  if (const auto& ragged = problem.kernel.ragged) {
    key.insert(key.end(),
               {ragged->segments.block, ragged->segments.choices, ragged->segments.all_groups});
  }
  if (problem.producer) add_signature(*problem.producer, key);
}

}  // namespace

std::unique_ptr<Builder> nest_builder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                                      const arch::ChipSpec& chip, bool pack_weights) {
  // SRAM has no rows to keep open, and no room to spare for a second copy.
  const bool packs = pack_weights && chip.has_dram();
  return std::make_unique<NestBuilder>(Problem(kernel, buffers, packs), chip);
}

Shape NestBuilder::signature() const {
  Shape key;
  add_signature(problem_, key);
  return key;
}

bool may_fit(const Problem& problem, const Shape& sizes, const arch::ChipSpec& chip) {
  if (problem.producer && !may_fit(*problem.producer, sizes, chip)) return false;
  const auto points = [&](AxisSet axes) {
    double count = 1;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      count *= contains(axes, axis) ? real(sizes[axis]) : 1;
    return count;
  };
  if (points(problem.scanned) > kMaxScanSteps) return false;
  double loaded = 0;
  for (int term = 0; term < std::ssize(problem.sides); ++term) {
    if (problem.sides[term].empty()) continue;
    double bytes = real(arch::element_bytes(chip_type(problem.kernel.expression[term].dtype)));
    for (const Side& side : problem.sides[term]) bytes *= real(side.length(sizes));
    loaded += bytes;
  }
  const double sums = problem.contraction < 0 ? 0 : 4 * points(problem.axes[problem.contraction]);
  // A tile of something broadcast takes no memory, but it must still fit the instructions' fields,
  // and its sums stay accurate only while they are no longer than those of a real tile.
  return loaded <= real(chip.core.scratchpad.size) && sums <= real(chip.core.accumulators.size) &&
         points(problem.walked) <= 0x1p36 &&
         points(problem.kernel.reduced) <= std::min(real(chip.core.scratchpad.size / 4), 0x1p20);
}

Phase NestBuilder::build(const Mapping& mapping) const {
  TilePlan plan = present(plan_tile(problem_, mapping.tiling, {}, chip_));
  plan.set_loops(mapping);
  require_none(plan.set_staging(mapping, chip_));
  return finish(std::move(plan), mapping, {});
}

Phase NestBuilder::finish(TilePlan plan, const Mapping& mapping, const Residents& residents) const {
  std::vector<PackedWeight> packed;
  packed.reserve(plan.packed.size());
  for (const TilePlan::Packed& each : plan.packed) {
    packed.push_back(packed_weight(each, mapping.tiling.sizes));
  }
  std::string summary = describe(mapping);
  if (problem_.kernel.lookup) {
    const bool is_stationary = problem_.contraction >= 0 && !problem_.kernel.ragged;
    summary += is_stationary ? ", stationary read by index" : ", rows read by index";
  }
  const auto is_resident = [&](const Term* load) {
    return residents.contains(load->access.buffer);
  };
  if (std::ranges::any_of(problem_.kernel.loads(), is_resident))
    summary += ", input in the scratchpad";
  if (residents.contains(problem_.kernel.output.buffer))
    summary += ", result left in the scratchpad";
  Phase phase(problem_.kernel, std::move(plan).ordered(), std::move(summary), chip_);
  phase.residents = residents;
  phase.packed = std::move(packed);
  return phase;
}

std::vector<const Access*> NestBuilder::accesses_in_place(int buffer) const {
  // The vector and matrix engines read and write the scratchpad in place, but cannot pad or index.
  const Kernel& kernel = problem_.kernel;
  if (kernel.root().is_indexed() || kernel.lookup || kernel.ragged || has_twin(problem_, buffer))
    return {};
  std::vector<const Access*> accesses;
  if (kernel.output.buffer == buffer) accesses.push_back(&kernel.output);
  for (const Term* load : kernel.loads()) {
    if (load->access.buffer != buffer) continue;
    // In place, each point may read only the element that it then replaces.
    if (kernel.output.buffer == buffer && load->access.address != kernel.output.address) return {};
    accesses.push_back(&load->access);
  }
  for (const Access* access : accesses) {
    if (!access->guards.empty() ||
        std::ranges::any_of(access->address.steps, [](int64_t step) { return step < 0; }))
      return {};
  }
  return accesses;
}

std::vector<Stretch> NestBuilder::reach(const Mapping& mapping, int buffer) const {
  // The phases around it do not know where a multicast has placed its workers.
  if (std::ranges::any_of(mapping.stagings, &Staging::is_direct) &&
      std::ranges::count(mapping.split, 1) + 1 < std::ssize(mapping.split))
    return {};
  const std::vector<const Access*> accesses = accesses_in_place(buffer);
  if (accesses.empty()) return {};
  const Kernel& kernel = problem_.kernel;
  int64_t cores = 1;
  for (const int64_t parts : mapping.split) cores *= parts;
  std::vector<Stretch> reached(cores, {INT64_MAX, INT64_MIN});
  for (const Access* access : accesses) {
    const auto& [offset, steps] = access->address;
    for (int64_t core = 0; core < cores; ++core) {
      Stretch own{offset, offset + 1};
      int64_t points = 1;
      int64_t rest = core;
      for (size_t axis = 0; axis < steps.size(); rest /= mapping.split[axis++]) {
        const int64_t size = mapping.tiling.sizes[axis];
        const int64_t split = mapping.split[axis];
        const tile::Share share(arch::ceil_div(kernel.extents[axis], size), split, rest % split);
        const int64_t stop = std::min((share.first + share.count) * size, kernel.extents[axis]);
        own.begin += steps[axis] * share.first * size;
        own.end += steps[axis] * (stop - 1);
        if (steps[axis] != 0) points *= stop - share.first * size;
      }
      if (access == &kernel.output && own.end - own.begin != points) return {};
      reached[core] = {std::min(reached[core].begin, own.begin),
                       std::max(reached[core].end, own.end)};
    }
  }
  return reached;
}

const Problem& NestBuilder::on_lanes() const {
  if (!problem_.stages.empty()) return problem_;
  if (!copy_on_lanes_) copy_on_lanes_.emplace(problem_).stages = make_stages(problem_.kernel);
  return *copy_on_lanes_;
}

std::optional<Phase> NestBuilder::build_with(const Mapping& mapping, const Residents& residents,
                                             int64_t ceiling) const {
  std::optional<TilePlan> plan = plan_tile(on_lanes(), mapping.tiling, residents, chip_);
  if (!plan) return std::nullopt;
  plan->set_loops(mapping);
  Mapping own = mapping;
  for (size_t operand = 0; operand < plan->operands.size(); ++operand) {
    if (plan->operands[operand].load < 0) own.stagings[operand] = {};
  }
  for (; own.copies >= 2; --own.copies) {
    require_none(plan->set_staging(own, chip_));
    if (tile::Footprint(plan->program).scratchpad <= real(ceiling))
      return finish(std::move(*plan), own, residents);
  }
  return std::nullopt;
}

}  // namespace tilery::compiler
