#include "schedule/nest/arrangements.hpp"

#include <algorithm>
#include <limits>

#include "schedule/nest/cost.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using Keep = Staging::Keep;

constexpr int64_t kMaxCopies = 4;
// Each sharer of a tile takes one of every other sharer's semaphores.
constexpr int64_t kMaxSharers = 8;

void order_loops(const Problem& problem, Mapping& mapping, AxisSet outer) {
  mapping.loops.clear();
  const AxisSet reduced = problem.kernel.reduced;
  for (const AxisSet group : {outer & ~reduced, ~outer & ~reduced, reduced}) {
    for (size_t axis = 0; axis < problem.rank(); ++axis) {
      if (contains(group, axis) &&
          mapping.tiling.sizes[axis] * mapping.split[axis] < problem.kernel.extents[axis]) {
        mapping.loops.push_back(axis);
      }
    }
  }
}

class Arranger {
 public:
  /// With `only_gains`, what cannot beat the best so far is not visited.
  Arranger(const Problem& problem, const TilePlan& plan, const Tiling& tiling,
           const arch::ChipSpec& chip, const Visit& visit, bool only_gains)
      : problem_(problem),
        plan_(plan),
        chip_(chip),
        visit_(visit),
        only_gains_(only_gains),
        model_(problem, plan, chip),
        mapping_{tiling, Shape(problem.rank(), 1)} {
    // Loop order matters only for which of the two main operands stays.
    const AxisSet kept = first_axes(problem.rank()) & ~problem.kernel.reduced;
    for (size_t i = 0; i < std::min<size_t>(plan.tiles.size(), 2); ++i) {
      if ((kept & ~plan.tiles[i].axes) != 0) outers_.push_back(plan.tiles[i].axes);
    }
  }

  /// Tries every way to share `cores` among the axes from `axis` on.
  void try_splits(size_t axis, int64_t cores) {
    if (axis == problem_.rank() || cores == 1) return try_orders();
    const int64_t tiles = arch::ceil_div(problem_.kernel.extents[axis], plan_.sizes[axis]);
    const int64_t most = problem_.can_split(axis) ? std::min(tiles, cores) : 1;
    for (int64_t parts = most; parts >= 1; --parts) {
      if (parts != most && cores % parts != 0) continue;
      mapping_.split[axis] = parts;
      try_splits(axis + 1, cores / parts);
    }
  }

 private:
  void try_orders() {
    if (only_gains_ && model_.floor(mapping_.split) >= fastest_) return;
    std::vector<std::vector<size_t>> tried;
    for (const AxisSet outer : outers_) {
      order_loops(problem_, mapping_, outer);
      if (std::ranges::count(tried, mapping_.loops) > 0) continue;
      tried.push_back(mapping_.loops);
      const std::vector<Staging> stationary = stagings(1);
      for (const Staging& first : stagings(0)) {
        for (const Staging& second : stationary) {
          mapping_.stagings = {first, second};
          try_copies();
        }
      }
    }
  }

  [[nodiscard]] std::vector<Staging> stagings(int operand) const {
    if (plan_.operands.empty()) return {{}};
    const AxisSet axes = plan_.tiles[operand].axes;
    const Reuse reuse = reuse_of(mapping_, axes, tiles_per_core(problem_, mapping_));
    std::vector<Staging> found = {{}};
    if (reuse.can_keep) found.push_back({Keep::scratchpad});
    if (!plan_.steps[operand].in_dram || problem_.sram_room == 0) return found;

    const int64_t users = users_of(mapping_, axes);
    int64_t sharers = std::min(users, kMaxSharers);
    while (users % sharers != 0) --sharers;
    if (sharers > 1) found.push_back({Keep::nowhere, sharers});
    if (sharers > 1 && reuse.can_keep) found.push_back({Keep::scratchpad, sharers});
    if (reuse.can_keep) found.push_back({Keep::shared_sram, sharers});
    return found;
  }

  /// More copies never slow a mapping, so it gets as many as fit. But a multicast then starts
  /// later.
  void try_copies() {
    const bool is_multicast = mapping_.stagings[0].sharers + mapping_.stagings[1].sharers > 0;
    mapping_.sums = 2;
    for (mapping_.copies = kMaxCopies; mapping_.copies >= 2;) {
      const Needs needs(problem_, plan_, mapping_, chip_);
      const Obstacle obstacle = needs.obstacle();
      if (obstacle == Obstacle::accumulators && --mapping_.sums > 0) continue;
      if (obstacle == Obstacle::none) {
        mapping_.estimate = model_.cycles(mapping_, needs);
        if (!only_gains_ || mapping_.estimate < fastest_) visit_(mapping_);
        fastest_ = std::min(fastest_, mapping_.estimate);
        if (!is_multicast) return;
      } else if (obstacle != Obstacle::scratchpad && obstacle != Obstacle::shared_sram &&
                 obstacle != Obstacle::code) {
        return;
      }
      --mapping_.copies;
    }
  }

  const Problem& problem_;
  const TilePlan& plan_;
  const arch::ChipSpec& chip_;
  const Visit& visit_;
  bool only_gains_;
  CostModel model_;
  Mapping mapping_;
  std::vector<AxisSet> outers_ = {0};
  double fastest_ = std::numeric_limits<double>::infinity();
};

void arrange(const Problem& problem, const Tiling& tiling, const arch::ChipSpec& chip,
             const Visit& visit, bool only_gains) {
  const std::optional<TilePlan> plan = plan_tile(problem, tiling, chip);
  if (!plan || !can_fit(problem, *plan, chip)) return;
  Arranger(problem, *plan, tiling, chip, visit, only_gains).try_splits(0, chip.core.count);
}

}  // namespace

void for_arrangements(const Problem& problem, const Tiling& tiling, const arch::ChipSpec& chip,
                      const Visit& visit) {
  arrange(problem, tiling, chip, visit, false);
}

std::optional<Mapping> best_with_tiling(const Problem& problem, const Tiling& tiling,
                                        const arch::ChipSpec& chip) {
  std::optional<Mapping> best;
  arrange(problem, tiling, chip, [&](const Mapping& mapping) { best = mapping; }, true);
  return best;
}

Mapping make_mapping(const Problem& problem, Tiling tiling, std::vector<int64_t> split) {
  Mapping mapping{std::move(tiling), std::move(split)};
  order_loops(problem, mapping, 0);
  return mapping;
}

}  // namespace tilery::compiler
