// Every choice but the tile sizes: the split over cores, the loop order, and each operand's
// staging.
#include <algorithm>

#include "schedule/nest/nest_builder.hpp"
#include "schedule/nest/roofline.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using Keep = Staging::Keep;

constexpr int64_t kMaxCopies = 4;
// Each sharer of a ring takes one of every other sharer's semaphores.
constexpr int64_t kMaxSharers = 8;

/// It plans the tiles' instructions only once some arrangement of them could be a gain.
class Arranger {
 public:
  /// It takes over the memory of `spent`, and leaves its own plan there.
  Arranger(const Problem& problem, TilePlan& spent, const Tiling& tiling,
           const arch::ChipSpec& chip, Contest& contest)
      : problem_(problem),
        plan_(spent),
        chip_(chip),
        contest_(contest),
        mapping_{tiling, Shape(problem.rank(), 1)} {}

  void run() {
    if (Roofline::suits(problem_)) {
      roofline_.emplace(problem_, mapping_.tiling.sizes, chip_);
      const std::vector<int>& operands = problem_.kernel.expression[problem_.contraction].arguments;
      for (const size_t side : {0, 1}) add_outer(problem_.axes[operands[side]]);
    } else {
      if (model() == nullptr) return;
      for (const AxisSet axes : plan_.main_axes) add_outer(axes);
    }
    try_splits(0, chip_.core.count);
  }

 private:
  /// Loop order matters only for which of the two main operands stays.
  void add_outer(AxisSet axes) {
    if ((problem_.walked & ~problem_.kernel.reduced & ~axes) != 0) outers_[orders_++] = axes;
  }

  /// Null if no mapping has these tiles.
  CostModel* model() {
    if (!std::exchange(is_planned_, true)) {
      std::optional<TilePlan> plan =
          plan_tile(problem_, mapping_.tiling, {}, chip_, std::move(plan_));
      if (!plan) return nullptr;
      plan_ = std::move(*plan);
      // So far each tile has one slot, and no mapping needs less.
      if (obstacle_of(plan_.program, 0, chip_) == Obstacle::none)
        model_.emplace(plan_.program, chip_);
    }
    return model_ ? &*model_ : nullptr;
  }

  /// Tries every way to share `cores` among the axes from `axis` on.
  void try_splits(size_t axis, int64_t cores) {
    if (axis == problem_.rank() || cores == 1) return try_orders();
    const int64_t most = problem_.can_split(axis, mapping_.tiling.sizes[axis])
                             ? std::min(problem_.tiles(axis, mapping_.tiling.sizes[axis]), cores)
                             : 1;
    for (int64_t parts = most; parts >= 1; --parts) {
      if (parts != most && cores % parts != 0) continue;
      mapping_.split[axis] = parts;
      try_splits(axis + 1, cores / parts);
    }
  }

  void try_orders() {
    if (roofline_ && !contest_.admits(roofline_->arithmetic(mapping_.split))) return;
    bool is_split = false;
    for (size_t order = 0; order < orders_; ++order) {
      order_loops(problem_, mapping_, outers_[order]);
      if (order + 1 < orders_) tried_[order] = mapping_.loops;
      if (std::ranges::count(std::span(tried_).first(order), mapping_.loops) > 0) continue;
      const double rough = roofline_ ? roofline_->floor(mapping_) : 0;
      if (!contest_.admits(rough)) continue;
      CostModel* const priced = model();
      if (priced == nullptr) return;
      if (!std::exchange(is_split, true)) {
        for (size_t axis = 0; axis < problem_.rank(); ++axis)
          plan_.program.axes[axis].split = mapping_.split[axis];
        if (!contest_.admits(priced->floor())) return;
      }
      plan_.set_loops(mapping_);
      priced->forget_loops();
      sums_ = 2;
      if (contest_.admits(priced->floor_in_loops())) try_stagings(0);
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
    mapping_.sums = sums_;
    for (mapping_.copies = kMaxCopies; mapping_.copies >= 2;) {
      if (plan_.set_staging(mapping_, chip_) != Obstacle::none) return;
      const Obstacle obstacle =
          contest_.enter(mapping_, plan_.program, present(model_), problem_.sram_room);
      if (obstacle == Obstacle::accumulators && mapping_.sums > 1) {
        sums_ = --mapping_.sums;
        continue;
      }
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
  Mapping mapping_;
  std::optional<Roofline> roofline_;
  bool is_planned_ = false;
  std::optional<CostModel> model_;
  std::array<AxisSet, 3> outers_{};
  size_t orders_ = 1;
  int64_t sums_ = 2;                          // that may fit with these loops, whatever the staging
  std::array<std::vector<size_t>, 2> tried_;  // the earlier orders' loops
};

}  // namespace

void order_loops(const Problem& problem, Mapping& mapping, AxisSet outer) {
  mapping.loops.clear();
  mapping.loops.reserve(problem.rank());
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
  if (may_fit(problem_, tiling.sizes, chip_))
    Arranger(problem_, spent_, tiling, chip_, contest).run();
}

}  // namespace tilery::compiler
