#include "schedule/nest/tile_plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "schedule/nest/planner.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using Kind = Term::Kind;
using arch::Operand;

/// `order` with the axes of `set` moved to the front.
std::vector<size_t> with_first(const std::vector<size_t>& order, AxisSet set) {
  std::vector<size_t> moved(order.size());
  const auto is_in = [set](size_t axis) { return contains(set, axis); };
  std::ranges::remove_copy_if(order, std::ranges::copy_if(order, moved.begin(), is_in).out, is_in);
  return moved;
}

void lay_out(View& tile, const Shape& sizes) {
  tile.strides.assign(sizes.size(), 0);
  for (const Side* side : tile.sides) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      tile.strides[axis] += side->steps[axis] * tile.elements;
    }
    // Anything this large is refused for its size; the cap only keeps the arithmetic defined.
    tile.elements = static_cast<int64_t>(std::min(
        static_cast<double>(tile.elements) * static_cast<double>(side->length(sizes)), 0x1p40));
  }
}

arch::ElementType lane_type(DType dtype) {
  return is_float(dtype) ? arch::Type::fp32 : arch::Type::int32;
}

/// Makes the tiles along the rows those of the table.
void walk_blocks(const Kernel& kernel, TilePlan& plan) {
  constexpr int64_t kBytes = sizeof(int32_t);
  constexpr int64_t kEntryBytes = Segments::kFields * kBytes;
  const auto& [segments, term, axis, group_axis] = present(kernel.ragged);
  tile::Scalars& scalars = plan.program.scalars;
  const Operand table = scalars.buffer(kernel.expression[term].access.buffer);
  const Operand entry = scalars.along(axis, kEntryBytes, table) + kEntryBytes;
  const double blocks = segments.expected_blocks();
  const int64_t usual =
      std::min<int64_t>(std::llround(segments.expected_rows() / blocks), segments.block);
  plan.program.axes[axis] = {.count = scalars.read(table, kBytes),
                             .expected = {{blocks, blocks}},
                             .size = scalars.read(entry + Segments::kRows * kBytes, kBytes, usual),
                             .last_size = usual};
  const Operand group = scalars.read(entry + Segments::kGroup * kBytes, kBytes);
  plan.block = {scalars.read(entry + Segments::kFirstRow * kBytes, kBytes),
                scalars.min(group, segments.groups - 1), scalars.less(group, segments.groups)};
}

}  // namespace

Planner::Planner(const Problem& problem, const Tiling& tiling, const Residents& residents,
                 const arch::ChipSpec& chip, TilePlan& plan)
    : problem_(problem),
      kernel_(problem.kernel),
      sizes_(tiling.sizes),
      residents_(residents),
      chip_(chip),
      plan_(plan),
      scalars_(plan.program.scalars) {
  lane_order_.resize(problem.rank());
  std::iota(lane_order_.rbegin(), lane_order_.rend(), 0);
  // An instruction's rows are results, and a beat of several reads them at once only if they lie
  // so.
  // Unpacked weights would then come in short runs.
  if (problem.sums_codes && !problem.packed.empty())
    lane_order_ = with_first(lane_order_, ~kernel_.reduced);
  lane_order_ = with_first(lane_order_, only(tiling.lane_axis));
}

std::optional<View> Planner::add_work(const std::optional<View>& produced) {
  if (kernel_.lookup) {
    const int indices = kernel_.lookup->indices;
    views_[indices] = loaded_view(indices, lane_order_, "indices");
    if (!add_load(views_[indices], true)) return std::nullopt;
  }
  for (int term = 0; produced && term < kernel_.expression.size(); ++term) {
    if (problem_.is_produced(term)) views_[term] = *produced;
  }
  if (problem_.contraction >= 0 && !add_contraction()) return std::nullopt;
  if (!add_inputs(false)) return std::nullopt;
  const Term& root = kernel_.root();
  if (problem_.stages.empty()) {
    return views_.at(root.kind == Kind::scatter ? root.arguments[1] : kernel_.expression.root());
  }
  for (const Stage& stage : problem_.stages) {
    if (!stage.is_early && !add_stage(stage)) return std::nullopt;
  }
  return std::move(views_.at(-1));
}

bool Planner::add_inputs(bool of_early_stages) {
  for (int term = 0; term < kernel_.expression.size(); ++term) {
    const bool is_input = std::ranges::any_of(problem_.stages, [&](const Stage& stage) {
      return stage.is_early == of_early_stages && std::ranges::count(stage.inputs, term) > 0;
    });
    if (!kernel_.expression[term].reads_memory() || views_.contains(term) ||
        !(is_input || problem_.stages.empty())) {
      continue;
    }
    const View& view = views_[term] = loaded_view(term, lane_order_, "input");
    if (!add_load(view, of_early_stages || problem_.contraction < 0)) return false;
  }
  return true;
}

bool Planner::add_contraction() {
  const int term = problem_.contraction;
  const std::vector<int>& operands = kernel_.expression[term].arguments;
  const std::vector<size_t> depth_first = with_first(lane_order_, kernel_.reduced);
  const bool loads_streamed = !problem_.is_produced(operands[0]);
  const bool loads_stationary = !problem_.is_produced(operands[1]);
  const View streamed =
      loads_streamed ? loaded_view(operands[0], depth_first, "streamed") : views_.at(operands[0]);
  const std::vector<size_t> columns_first = stationary_order();
  View stationary = loads_stationary ? loaded_view(operands[1], columns_first, "stationary")
                                     : views_.at(operands[1]);
  if ((loads_streamed && !add_operand(streamed)) || (loads_stationary && !add_operand(stationary)))
    return false;
  std::vector<View> scales;
  if (kernel_.is_scaled()) {
    for (const size_t side : {0, 1}) {
      scales.push_back(
          loaded_view(operands[2 + side], side == 0 ? depth_first : columns_first, "scales"));
      if (!add_load(scales.back(), true)) return false;
    }
  } else if (operands.size() > 2) {
    views_[operands[1]] = stationary;
    if (!add_inputs(true)) return false;
    for (const Stage& stage : problem_.stages) {
      if (stage.is_early && !add_stage(stage)) return false;
    }
    stationary = views_.at(operands[2]);
  }
  View& sums = views_[term] =
      dense_view(term, problem_.axes[term], lane_type(kernel_.expression[term].dtype));
  allocate(sums, "sums", true);
  return add_matmul(streamed, stationary, scales, sums);
}

tile::Op& Planner::add(tile::Op&& op, bool is_early) {
  // A core may get no block, and must then hand over no tile.
  if (kernel_.ragged) op.axes |= only(kernel_.ragged->row_axis);
  plan_.roles.push_back({is_early, problem_.producer && problem_.contraction >= 0});
  return plan_.program.add(std::move(op));
}

bool Planner::add_stage(const Stage& stage) {
  const Expression& expression = kernel_.expression;
  View& view = views_[stage.term];
  if (stage.term < 0) {
    view = dense_view(-1, stage.axes, chip_type(kernel_.root().dtype));
    place_or_allocate(view, "result");
  } else if (stage.is_early && stage.term == expression[problem_.contraction].arguments[2]) {
    view = dense_view(stage.term, chip_type(expression[stage.term].dtype), stationary_order());
    allocate(view, "widened");
  } else {
    // A value that is broadcast along the lanes is read down an instruction's rows, which are kept.
    const AxisSet axes = problem_.axes[stage.term];
    const bool is_narrow = !lane_order_.empty() && !contains(axes, lane_order_.front());
    view = dense_view(stage.term, axes, lane_type(expression[stage.term].dtype),
                      problem_.scanned | (is_narrow ? kernel_.reduced : 0));
    allocate(view, "temporary");
  }
  return stage.start ? add_scan(stage, view) : add_vector(stage, view);
}

View Planner::dense_view(int term, AxisSet axes, arch::ElementType type, AxisSet outer) const {
  View view{.term = term, .axes = axes, .type = type};
  view.sides.reserve(lane_order_.size());
  for (const AxisSet group : {axes & ~outer, axes & outer}) {
    for (const size_t axis : lane_order_) {
      if (contains(group, axis)) view.sides.push_back(&problem_.axis_sides[axis]);
    }
  }
  lay_out(view, sizes_);
  return view;
}

View Planner::dense_view(int term, arch::ElementType type,
                         const std::vector<size_t>& inner_first) const {
  View view{.term = term, .axes = problem_.axes[term], .type = type};
  for (const size_t axis : inner_first) {
    if (contains(view.axes, axis)) view.sides.push_back(&problem_.axis_sides[axis]);
  }
  lay_out(view, sizes_);
  return view;
}

std::vector<size_t> Planner::stationary_order() const {
  const std::vector<int>& operands = kernel_.expression[problem_.contraction].arguments;
  const AxisSet columns = problem_.axes[operands[1]] & ~problem_.axes[operands[0]];
  return with_first(with_first(lane_order_, kernel_.reduced), columns & ~kernel_.reduced);
}

View Planner::loaded_view(int term, const std::vector<size_t>& inner_first, std::string_view name) {
  const Term& load = kernel_.expression[term];
  View view{.term = term, .axes = problem_.axes[term], .type = chip_type(load.dtype)};
  view.sides.reserve(problem_.sides[term].size());
  for (const Side& side : problem_.sides[term]) view.sides.push_back(&side);
  std::ranges::sort(view.sides, {}, [&](const Side* side) {
    return std::ranges::find_if(inner_first, [&](size_t axis) { return side->steps[axis] != 0; });
  });
  if (load.kind == Kind::gather) view.sides.push_back(problem_.axis_sides.data());
  lay_out(view, sizes_);
  place_or_allocate(view, name);
  return view;
}

void Planner::allocate(View& view, std::string_view name, bool in_accumulators) {
  view.address = plan_.program.add_tile(name, view.elements * arch::element_bytes(view.type), 1,
                                        in_accumulators);
  if (plan_.main_axes.size() < 2 && name != "indices") plan_.main_axes.push_back(view.axes);
}

void Planner::place_or_allocate(View& view, std::string_view name) {
  const Access& access = access_of(view);
  const auto resident = residents_.find(access.buffer);
  if (resident == residents_.end()) return allocate(view, name);
  const Shape& bases = resident->second;
  const int64_t bytes = arch::element_bytes(view.type);
  view.is_resident = true;
  view.strides = access.address.steps;
  view.address =
      position(access.address.steps, bytes,
               scalars_.by_core(std::ssize(bases), [&](int64_t core) { return bases[core]; })) +
      (arch::kScratchpadBase + access.address.offset * bytes);
}

const Access& Planner::access_of(const View& view) const {
  return view.term < 0 ? kernel_.output : kernel_.expression[view.term].access;
}

Operand Planner::position(std::vector<int64_t> steps, int64_t scale, Operand base) {
  if (const auto& ragged = kernel_.ragged) {
    base = scalars_.mul(plan_.block.first_row, std::exchange(steps[ragged->row_axis], 0) * scale,
                        base);
    base =
        scalars_.mul(plan_.block.group, std::exchange(steps[ragged->group_axis], 0) * scale, base);
  }
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    steps[axis] *= sizes_[axis] < kernel_.extents[axis] ? sizes_[axis] * scale : 0;
  }
  return scalars_.affine(base, std::move(steps));
}

Operand Planner::length(const std::vector<int64_t>& steps, int64_t scale) {
  Operand sum = scale;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    const int64_t step = steps[axis] * scale;
    if (step != 0) sum = scalars_.mul(size_along(axis), step, sum - step);
  }
  return sum;
}

Operand Planner::continues_reduction() {
  std::vector<int64_t> steps(problem_.rank());
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    steps[axis] = problem_.is_reduced(axis) && problem_.tiles(axis, sizes_[axis]) > 1 ? 1 : 0;
  }
  return scalars_.affine(0, std::move(steps));
}

bool Planner::is_ragged(AxisSet axes) const {
  for (size_t axis = 0; axis < problem_.rank(); ++axis) {
    if (contains(axes, axis) && size_along(axis).reg != 0) return true;
  }
  return false;
}

std::vector<Run> Planner::runs(AxisSet axes, std::span<const Shape* const> strides) const {
  std::vector<Run> found;
  for (const size_t axis : lane_order_) {
    if (!contains(axes, axis) || sizes_[axis] == 1) continue;
    Run* inner = found.empty() ? nullptr : &found.back();
    bool merges = inner != nullptr && !is_ragged(only(inner->axis)) &&
                  problem_.is_reduced(inner->axis) == problem_.is_reduced(axis);
    const int64_t inner_size = merges ? inner->scale * sizes_[inner->axis] : 0;
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = (*strides[i])[axis] == inner->strides[i] * inner_size;
    }
    if (merges) {
      inner->axis = axis;
      inner->scale = inner_size;
      continue;
    }
    found.reserve(lane_order_.size());
    Run& run = found.emplace_back(Run{.axis = axis});
    for (size_t i = 0; i < strides.size(); ++i) run.strides[i] = (*strides[i])[axis];
  }
  return found;
}

std::optional<TilePlan> plan_tile(const Problem& problem, const Tiling& tiling,
                                  const Residents& residents, const arch::ChipSpec& chip,
                                  TilePlan spent) {
  // A copy, unlike a move, leaves the vectors their capacity.
  static const TilePlan kEmpty;
  TilePlan plan = std::move(spent);
  plan = kEmpty;
  const size_t ops = problem.kernel.expression.count(Kind::load) + problem.stages.size() + 2;
  plan.program.ops.reserve(ops);
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    const int64_t extent = problem.kernel.extents[axis];
    const int64_t size = tiling.sizes[axis];
    tile::Scalars& scalars = plan.program.scalars;
    plan.program.axes.push_back(
        {.count = problem.tiles(axis, size),
         .size = extent % size == 0 ? size : scalars.min(scalars.along(axis, -size, extent), size),
         .last_size = extent % size});
  }
  if (problem.kernel.ragged) walk_blocks(problem.kernel, plan);
  std::optional<View> produced;
  if (problem.producer) {
    const Tiling own{tiling.sizes, problem.producer_lane_axis(tiling.lane_axis)};
    Planner first(*problem.producer, own, residents, chip, plan);
    produced = first.add_work({});
    if (!produced || (problem.kernel.stores_produced && !first.add_store(*produced)))
      return std::nullopt;
    for (TilePlan::Role& role : plan.roles) role.is_early = true;
    if (!first.add_last_state()) return std::nullopt;
    // The first two stagings are a producer's, whether or not it multiplies.
    if (problem.contraction >= 0) plan.operands.resize(2);
  }
  Planner planner(problem, tiling, residents, chip, plan);
  const std::optional<View> result = planner.add_work(produced);
  if (!result || !planner.add_last_state() || !planner.add_store(*result)) return std::nullopt;
  return plan;
}

}  // namespace tilery::compiler
