// Every choice but the tile sizes: the split over cores, the loop order, and each operand's
// staging.
#include <algorithm>

#include "schedule/nest/nest_builder.hpp"

namespace tilery::compiler {
namespace {

using Keep = Staging::Keep;

constexpr int64_t kMaxCopies = 4;
// Each sharer of a ring takes one of every other sharer's semaphores.
constexpr int64_t kMaxSharers = 8;

class Arranger {
 public:
  Arranger(const Problem& problem, TilePlan& plan, const Tiling& tiling, const arch::ChipSpec& chip,
           Contest& contest)
      : problem_(problem),
        plan_(plan),
        chip_(chip),
        contest_(contest),
        model_(plan.program, chip),
        mapping_{tiling, Shape(problem.rank(), 1)} {
    // Loop order matters only for which of the two main operands stays.
    for (const AxisSet axes : plan.main_axes) {
      if ((problem.walked & ~problem.kernel.reduced & ~axes) != 0) outers_.push_back(axes);
    }
  }

  /// Tries every way to share `cores` among the axes from `axis` on.
  void try_splits(size_t axis, int64_t cores) {
    if (axis == problem_.rank() || cores == 1) return try_orders();
    tile::Axis& along = plan_.program.axes[axis];
    const int64_t most = problem_.can_split(axis, mapping_.tiling.sizes[axis])
                             ? std::min(problem_.tiles(axis, mapping_.tiling.sizes[axis]), cores)
                             : 1;
    for (int64_t parts = most; parts >= 1; --parts) {
      if (parts != most && cores % parts != 0) continue;
      along.split = mapping_.split[axis] = parts;
      try_splits(axis + 1, cores / parts);
    }
  }

 private:
  void try_orders() {
    if (!contest_.admits(model_.floor())) return;
    std::vector<std::vector<size_t>> tried;
    for (const AxisSet& outer : outers_) {
      order_loops(problem_, mapping_, outer);
      if (std::ranges::count(tried, mapping_.loops) > 0) continue;
      if (&outer != &outers_.back()) tried.push_back(mapping_.loops);
      plan_.set_loops(mapping_);
      model_.forget_loops();
      if (contest_.admits(model_.floor_in_loops())) try_stagings(0);
    }
  }

  /// Of this operand and those after it.
  void try_stagings(size_t operand) {
    if (operand == plan_.operands.size()) return try_copies();
    const auto attempt = [&](Staging staging) {
      mapping_.stagings[operand] = staging;
      try_stagings(operand + 1);
    };
    const TilePlan::Operand& each = plan_.operands[operand];
    const bool can_keep = each.sweeps != 0;
    attempt({});
    if (can_keep) attempt({Keep::scratchpad});
    if (!each.may_multicast) return;
    // Where a ring serves all the users it is as quick, and trying both would double the search.
    const bool ring_serves =
        each.users <= kMaxSharers && problem_.sram_room >= chip_.core.scratchpad.size;
    if (each.users > 1 && !ring_serves) {
      attempt({Keep::nowhere, each.users, true});
      if (can_keep) attempt({Keep::scratchpad, each.users, true});
    }
    if (problem_.sram_room == 0) return;

    int64_t sharers = std::min(each.users, kMaxSharers);
    while (each.users % sharers != 0) --sharers;
    if (sharers > 1) attempt({Keep::nowhere, sharers});
    if (sharers > 1 && can_keep) attempt({Keep::scratchpad, sharers});
    if (can_keep) attempt({Keep::shared_sram, sharers});
  }

  /// More copies never slow a mapping, so it gets as many as fit. But a ring then starts later.
  void try_copies() {
    const bool has_ring = std::ranges::any_of(
        mapping_.stagings, [](const Staging& each) { return each.sharers > 0 && !each.is_direct; });
    mapping_.sums = 2;
    for (mapping_.copies = kMaxCopies; mapping_.copies >= 2;) {
      if (plan_.set_staging(mapping_, chip_) != Obstacle::none) return;
      const Obstacle obstacle = contest_.enter(mapping_, plan_.program, model_, problem_.sram_room);
      if (obstacle == Obstacle::accumulators && --mapping_.sums > 0) continue;
      if (obstacle == Obstacle::accumulators || obstacle == Obstacle::semaphores ||
          (obstacle == Obstacle::none && !has_ring)) {
        return;
      }
      --mapping_.copies;
    }
  }

  const Problem& problem_;
  TilePlan& plan_;
  const arch::ChipSpec& chip_;
  Contest& contest_;
  CostModel model_;
  Mapping mapping_;
  std::vector<AxisSet> outers_ = {0};
};

}  // namespace

void order_loops(const Problem& problem, Mapping& mapping, AxisSet outer) {
  mapping.loops.clear();
  if (problem.kernel.ragged) mapping.loops.push_back(problem.kernel.ragged->row_axis);
  const AxisSet inner = problem.kernel.reduced | problem.scanned;
  for (const AxisSet group : {outer & ~inner, ~outer & ~inner, inner}) {
    for (size_t axis = 0; axis < problem.rank(); ++axis) {
      if (contains(group, axis) && !problem.has_blocks(axis) &&
          mapping.split[axis] < problem.tiles(axis, mapping.tiling.sizes[axis])) {
        mapping.loops.push_back(axis);
      }
    }
  }
}

void NestBuilder::arrange(const Tiling& tiling, Contest& contest) const {
  if (!may_fit(problem_, tiling.sizes, chip_)) return;
  std::optional<TilePlan> plan = plan_tile(problem_, tiling, {}, chip_, std::move(spent_));
  if (!plan) return;
  // So far each tile has one slot, and no mapping needs less.
  if (obstacle_of(plan->program, 0, chip_) == Obstacle::none)
    Arranger(problem_, *plan, tiling, chip_, contest).try_splits(0, chip_.core.count);
  spent_ = std::move(*plan);
}

}  // namespace tilery::compiler
