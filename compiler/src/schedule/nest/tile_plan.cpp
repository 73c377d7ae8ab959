#include "schedule/nest/tile_plan.hpp"

#include <algorithm>

#include "schedule/nest/planner.hpp"

namespace tilery::compiler {
namespace {

using Kind = Term::Kind;
using arch::Operand;

/// `order` with the axes of `set` moved to the front.
std::vector<size_t> with_first(std::vector<size_t> order, AxisSet set) {
  std::ranges::stable_partition(order, [set](size_t axis) { return contains(set, axis); });
  return order;
}

std::vector<int64_t> unit_steps(size_t rank, size_t axis) {
  std::vector<int64_t> steps(rank);
  steps[axis] = 1;
  return steps;
}

void lay_out(Tile& tile, const Shape& sizes) {
  tile.strides.assign(sizes.size(), 0);
  for (const Side& side : tile.sides) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      tile.strides[axis] += side.steps[axis] * tile.elements;
    }
    // Anything this large is refused for its size; the cap only keeps the arithmetic defined.
    tile.elements = static_cast<int64_t>(std::min(
        static_cast<double>(tile.elements) * static_cast<double>(side.length(sizes)), 0x1p40));
  }
}

arch::ElementType lane_type(DType dtype) {
  return is_float(dtype) ? arch::Type::fp32 : arch::Type::int32;
}

int64_t words_of(const Step& step) {
  const auto operands = [&]<template <class> class Fields>(const Fields<Operand>& fields) {
    const auto set = std::bit_cast<arch::Slots<Fields, Operand>>(fields);
    static const auto kDefaults = std::bit_cast<arch::Slots<Fields, Operand>>(Fields<Operand>{});
    int64_t count = 0;
    for (size_t slot = 0; slot < set.size(); ++slot) count += set[slot] != kDefaults[slot] ? 1 : 0;
    return count;
  };
  const size_t steps = step.program != nullptr ? step.program->size() : 0;
  constexpr int64_t kHeaderAndSemaphores = 3;
  return kHeaderAndSemaphores + std::visit(operands, step.fields) + static_cast<int64_t>(steps);
}

}  // namespace

int64_t TilePlan::first_value(const Variable& variable, const Shape& tile) const {
  if (variable.kind == Variable::Kind::tile) {
    return tiles[variable.owner].in_accumulators ? arch::kAccumulatorBase : 0;
  }
  int64_t value = 0;
  if (variable.kind == Variable::Kind::size) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) value += variable.steps[axis] * tile[axis];
  }
  return value;
}

Planner::Planner(const Problem& problem, const Tiling& tiling, const arch::ChipSpec& chip)
    : problem_(problem),
      kernel_(problem.kernel),
      chip_(chip),
      tile_of_(problem.axes.size(), -1),
      plan_{.sizes = tiling.sizes} {
  for (size_t axis = problem.rank(); axis-- > 0;) lane_order_.push_back(axis);
  lane_order_ = with_first(lane_order_, only(tiling.lane_axis));
}

std::optional<TilePlan> Planner::finish() {
  const Expression& expression = kernel_.expression;
  plan_.steps.reserve(expression.count(Kind::load) + problem_.stages.size() + 3);
  int streamed = -1;
  int stationary = -1;
  if (problem_.contraction >= 0) {
    const std::vector<int>& operands = expression[problem_.contraction].arguments;
    const AxisSet columns = problem_.axes[operands[1]] & ~problem_.axes[operands[0]];
    const std::vector<size_t> depth_first = with_first(lane_order_, kernel_.reduced);
    streamed = add_loaded_tile(operands[0], depth_first);
    stationary = add_loaded_tile(operands[1], with_first(depth_first, columns & ~kernel_.reduced));
    if (operands.size() > 2) tile_of_[operands[1]] = stationary;
  }
  if (kernel_.lookup) {
    tile_of_[kernel_.lookup->indices] = add_loaded_tile(kernel_.lookup->indices, lane_order_);
    plan_.tiles.back().is_handed_over = false;
  }
  for (int term = 0; term < expression.size(); ++term) {
    const bool is_input = std::ranges::any_of(problem_.stages, [term](const Stage& stage) {
      return std::ranges::count(stage.inputs, term) > 0;
    });
    if (expression[term].reads_memory() && tile_of_[term] < 0 &&
        (is_input || problem_.stages.empty())) {
      tile_of_[term] = add_loaded_tile(term, lane_order_);
    }
  }
  for (int tile = 0; tile < static_cast<int>(plan_.tiles.size()); ++tile) {
    if (!add_load(tile)) return std::nullopt;
  }
  for (const Stage& stage : problem_.stages) {
    if (!stage.is_early) continue;
    const std::optional<int> widened = add_stage(stage);  // the last of them is the operand
    if (!widened) return std::nullopt;
    stationary = *widened;
  }
  if (const int term = problem_.contraction; term >= 0) {
    tile_of_[term] = add_tile(term, problem_.axes[term], lane_type(expression[term].dtype));
    plan_.tiles.back().in_accumulators = true;
    if (!add_matmul(streamed, stationary, tile_of_[term])) return std::nullopt;
    // The sum is made afresh for each tile of the result, even along an axis that it is the same
    // on.
    plan_.tiles.back().axes = kernel_.output.axes();
  }

  const Term& root = kernel_.root();
  std::optional<int> result =
      tile_of_[root.kind == Kind::scatter ? root.arguments[1] : expression.root()];
  for (const Stage& stage : problem_.stages) {
    if (stage.is_early) continue;
    result = add_stage(stage);
    if (!result) return std::nullopt;
  }
  if (!add_store(*result)) return std::nullopt;
  for (Step& step : plan_.steps) {
    // An empty load waits for all the loads before it, so it is kept out of the loops.
    if (step.engine == arch::Engine::load && plan_.tiles[step.writes].is_resident) {
      step.axes = plan_.tiles[step.writes].axes = 0;
    }
    step.words = words_of(step);
  }
  return std::move(plan_);
}

std::optional<int> Planner::add_stage(const Stage& stage) {
  const Expression& expression = kernel_.expression;
  if (stage.term < 0) {
    add_tile(-1, stage.axes, chip_type(kernel_.root().dtype));
    view_if_resident(plan_.tiles.back());
  } else if (stage.is_early && stage.term == expression[problem_.contraction].arguments[2]) {
    Tile widened = plan_.tiles[tile_of_[expression[problem_.contraction].arguments[1]]];
    widened.term = stage.term;
    widened.type = chip_type(expression[stage.term].dtype);
    plan_.tiles.push_back(std::move(widened));
  } else {
    add_tile(stage.term, problem_.axes[stage.term], lane_type(expression[stage.term].dtype));
    plan_.tiles.back().is_handed_over = false;
  }
  const int tile = static_cast<int>(plan_.tiles.size()) - 1;
  if (stage.term >= 0) tile_of_[stage.term] = tile;
  return add_vector(stage, tile) ? std::optional(tile) : std::nullopt;
}

int Planner::add_tile(int term, AxisSet axes, arch::ElementType type) {
  Tile tile{.term = term, .axes = axes, .type = type};
  for (const size_t axis : lane_order_) {
    if (contains(axes, axis)) tile.sides.push_back({unit_steps(problem_.rank(), axis)});
  }
  lay_out(tile, plan_.sizes);
  plan_.tiles.push_back(std::move(tile));
  return static_cast<int>(plan_.tiles.size()) - 1;
}

int Planner::add_loaded_tile(int term, const std::vector<size_t>& inner_first) {
  const Term& load = kernel_.expression[term];
  Tile tile{.term = term,
            .axes = problem_.axes[term],
            .sides = problem_.sides[term],
            .type = chip_type(load.dtype)};
  std::ranges::sort(tile.sides, {}, [&](const Side& side) {
    return std::ranges::find_if(inner_first, [&](size_t axis) { return side.steps[axis] != 0; });
  });
  if (load.kind == Kind::gather) {
    tile.sides.push_back({unit_steps(problem_.rank(), 0), load.index_stride});
    plan_.tiles[tile_of_[load.arguments[0]]].is_handed_over = false;
  }
  lay_out(tile, plan_.sizes);
  view_if_resident(tile);
  plan_.tiles.push_back(std::move(tile));
  return static_cast<int>(plan_.tiles.size()) - 1;
}

const Access& Planner::access_of(const Tile& tile) const {
  return tile.term < 0 ? kernel_.output : kernel_.expression[tile.term].access;
}

void Planner::view_if_resident(Tile& tile) const {
  if (!problem_.residents.contains(access_of(tile).buffer)) return;
  tile.is_resident = true;
  tile.strides = access_of(tile).address.steps;
  tile.elements = 0;
}

Operand Planner::address_of(int tile) {
  if (!plan_.tiles[tile].is_resident) return variable(Variable::Kind::tile, {}, tile);
  const Access& access = access_of(plan_.tiles[tile]);
  const int64_t bytes = arch::element_bytes(plan_.tiles[tile].type);
  return position(access.address.steps, bytes, access.buffer) + access.address.offset * bytes;
}

Operand Planner::variable(Variable::Kind kind, std::vector<int64_t> steps, int owner) {
  if (owner == -1 && axes_of(steps) == 0) return 0;
  Variable wanted{kind, std::move(steps), owner};
  const int64_t index = std::ranges::find(plan_.variables, wanted) - plan_.variables.begin();
  if (index == std::ssize(plan_.variables)) plan_.variables.push_back(std::move(wanted));
  return arch::reg(index + 1);
}

Operand Planner::position(std::vector<int64_t> steps, int64_t scale, int buffer) {
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    steps[axis] *= plan_.sizes[axis] < kernel_.extents[axis] ? plan_.sizes[axis] * scale : 0;
  }
  return variable(Variable::Kind::position, std::move(steps), buffer);
}

Operand Planner::length(std::vector<int64_t> steps, int64_t scale) {
  int64_t constant = scale;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    steps[axis] *= scale;
    constant -= steps[axis];
    if (!is_ragged(only(axis))) constant += std::exchange(steps[axis], 0) * plan_.sizes[axis];
  }
  return variable(Variable::Kind::size, std::move(steps)) + constant;
}

Operand Planner::length(const Run& run) {
  if (!is_ragged(only(run.axis))) return plan_.sizes[run.axis] * run.scale;
  return length(unit_steps(problem_.rank(), run.axis), run.scale);
}

Operand Planner::continues_reduction() {
  std::vector<int64_t> steps(problem_.rank());
  for (size_t axis = 0; axis < steps.size(); ++axis)
    steps[axis] = problem_.is_reduced(axis) ? 1 : 0;
  return position(std::move(steps), 1);
}

bool Planner::is_ragged(AxisSet axes) const {
  for (size_t axis = 0; axis < problem_.rank(); ++axis) {
    if (contains(axes, axis) && kernel_.extents[axis] % plan_.sizes[axis] != 0) return true;
  }
  return false;
}

std::vector<Run> Planner::runs(AxisSet axes,
                               const std::vector<const std::vector<int64_t>*>& strides) const {
  std::vector<Run> found;
  for (const size_t axis : lane_order_) {
    if (!contains(axes, axis) || plan_.sizes[axis] == 1) continue;
    Run* inner = found.empty() ? nullptr : &found.back();
    bool merges = inner != nullptr && !is_ragged(only(inner->axis)) &&
                  problem_.is_reduced(inner->axis) == problem_.is_reduced(axis);
    const int64_t inner_size = merges ? inner->scale * plan_.sizes[inner->axis] : 0;
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = (*strides[i])[axis] == inner->strides[i] * inner_size;
    }
    if (merges) {
      inner->axis = axis;
      inner->scale = inner_size;
      continue;
    }
    found.push_back({.axis = axis});
    for (const std::vector<int64_t>* each : strides) found.back().strides.push_back((*each)[axis]);
  }
  return found;
}

std::optional<TilePlan> plan_tile(const Problem& problem, const Tiling& tiling,
                                  const arch::ChipSpec& chip) {
  return Planner(problem, tiling, chip).finish();
}

}  // namespace tilery::compiler
