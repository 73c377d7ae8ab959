#include "mapping/search.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "mapping/cost.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;

constexpr double kNever = std::numeric_limits<double>::infinity();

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

/// Every way to share `cores` among the axes from `axis` on.
template <class Visit>
void for_splits(const Problem& problem, Mapping& mapping, size_t axis, int64_t cores,
                const Visit& visit) {
  if (axis == problem.rank() || cores == 1) return visit();
  const int64_t tiles = ceil_div(problem.kernel.extents[axis], mapping.tiling.sizes[axis]);
  const int64_t most = problem.can_split(axis) ? std::min(tiles, cores) : 1;
  for (int64_t parts = most; parts >= 1; --parts) {
    if (parts != most && cores % parts != 0) continue;
    mapping.split[axis] = parts;
    for_splits(problem, mapping, axis + 1, cores / parts, visit);
  }
}

/// Sizes that cut `extent` into nearly equal tiles, in whole granules where they are large enough.
std::vector<int64_t> tile_sizes(int64_t extent, int64_t granule, int64_t cores) {
  std::set<int64_t> sizes = {extent};
  const auto add = [&](int64_t count) {
    const int64_t size = ceil_div(extent, count);
    sizes.insert(size >= granule
                     ? std::min(arch::round_up(size, granule), extent)
                     : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))));
  };
  for (int64_t count = 1; count < 2 * extent; count *= 2) {
    for (const int64_t factor : {int64_t{1}, int64_t{3}, int64_t{7}, cores}) add(count * factor);
  }
  for (int64_t size = granule; size < extent; size *= 2) sizes.insert(size);
  return {sizes.begin(), sizes.end()};
}

/// Hill climbing over the tile sizes. Each tiling is priced at its best split and loop order.
class Search {
 public:
  Search(const Problem& problem, size_t lane_axis, const arch::ChipSpec& chip)
      : problem_(problem),
        chip_(chip),
        lane_axis_(lane_axis),
        granules_(granules(problem, lane_axis, chip)) {
    const bool whole_rows = problem.kernel.needs_whole_rows();
    for (size_t axis = 0; axis < problem.rank(); ++axis) {
      const int64_t extent = problem.kernel.extents[axis];
      choices_.push_back(whole_rows && problem.is_reduced(axis)
                             ? std::vector{extent}
                             : tile_sizes(extent, granules_[axis], chip.core.count));
    }
  }

  Mapping run() {
    Shape smallest;
    Shape granular;
    Shape deep;
    for (size_t axis = 0; axis < problem_.rank(); ++axis) {
      const std::vector<int64_t>& sizes = choices_[axis];
      smallest.push_back(sizes.front());
      granular.push_back(std::clamp(granules_[axis], sizes.front(), sizes.back()));
      deep.push_back(problem_.is_reduced(axis) ? sizes.back() : granular.back());
    }
    Mapping best = climb(price(granular).estimate < kNever ? granular : smallest);
    // Keeping a whole reduction in one tile lets an operand stay, a valley of its own.
    if (price(deep).estimate < kNever) {
      if (Mapping other = climb(deep); other.estimate < best.estimate) best = std::move(other);
    }
    return best;
  }

 private:
  Mapping climb(const Shape& start) {
    const Mapping* best = &price(start);
    if (best->estimate == kNever) return *best;
    for (const Mapping* from = nullptr; from != best;) {
      from = best;
      const auto attempt = [&](const Shape& sizes) {
        if (const Mapping& next = price(sizes); next.estimate < best->estimate) best = &next;
      };
      // Small moves first, so that no axis takes all the memory before the others have grown.
      for_small_moves(from->tiling.sizes, attempt);
      if (best == from) for_large_moves(from->tiling.sizes, attempt);
    }
    return *best;
  }

  /// The nearest choice that is at least `factor` times larger, or with a factor under 1 smaller.
  [[nodiscard]] int64_t scaled(size_t axis, int64_t size, double factor) const {
    const std::vector<int64_t>& sizes = choices_[axis];
    const double target = static_cast<double>(size) * factor;
    const auto above = std::ranges::partition_point(
        sizes, [&](int64_t each) { return static_cast<double>(each) < target; });
    if (factor > 1) return above == sizes.end() ? sizes.back() : *above;
    return above == sizes.begin() ? sizes.front() : *(above - 1);
  }

  template <class Attempt>
  void for_small_moves(const Shape& from, Attempt attempt) const {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      Shape sizes = from;
      sizes[axis] = scaled(axis, from[axis], 1.9);
      attempt(sizes);
    }
  }

  /// Any size on one axis, or more of one axis in exchange for less of another.
  template <class Attempt>
  void for_large_moves(const Shape& from, Attempt attempt) const {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      Shape sizes = from;
      for (const int64_t size : choices_[axis]) {
        sizes[axis] = size;
        attempt(sizes);
      }
      for (size_t other = 0; other < from.size(); ++other) {
        if (other == axis) continue;
        for (const double factor : {1.1, 1.9}) {
          sizes = from;
          sizes[axis] = scaled(axis, from[axis], factor);
          sizes[other] = scaled(other, from[other], 1 / factor);
          attempt(sizes);
        }
      }
    }
  }

  const Mapping& price(const Shape& sizes) {
    const auto [entry, is_new] = priced_.try_emplace(sizes);
    if (is_new) {
      entry->second = best_with_tiling(problem_, {sizes, lane_axis_}, chip_).value_or(Mapping{});
    }
    return entry->second;
  }

  const Problem& problem_;
  const arch::ChipSpec& chip_;
  size_t lane_axis_;
  Shape granules_;
  std::vector<std::vector<int64_t>> choices_;  // for each axis, rising
  std::map<Shape, Mapping> priced_;
};

/// The axes worth laying along the lanes: the innermost, and when that is short, the others.
std::set<size_t> lane_axes(const Problem& problem, const arch::ChipSpec& chip) {
  if (problem.rank() == 0) return {0};
  const Kernel& kernel = problem.kernel;
  size_t innermost = problem.rank() - 1;
  if (problem.contraction >= 0) {
    while (innermost > 0 && problem.is_reduced(innermost)) --innermost;
    return {innermost};
  }
  std::set<size_t> axes = {innermost};
  if (kernel.extents[innermost] >= chip.core.vector.lanes || problem.stages.empty()) return axes;
  axes.insert(std::ranges::max_element(kernel.extents) - kernel.extents.begin());
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (kernel.output.address.steps[axis] == 1) axes.insert(axis);
  }
  return axes;
}

/// All that a search can see of a problem.
std::vector<int64_t> signature(const Problem& problem) {
  std::vector<int64_t> key;
  const auto add = [&](const auto& numbers) {
    key.push_back(std::ssize(numbers));
    key.insert(key.end(), numbers.begin(), numbers.end());
  };
  const Kernel& kernel = problem.kernel;
  add(kernel.extents);
  add(kernel.output.address.steps);
  add(problem.in_dram);
  add(problem.packed);
  add(Shape{static_cast<int64_t>(kernel.reduced), problem.output_in_dram, problem.staged,
            problem.stages_packed});
  for (const Term& term : kernel.expression.terms()) {
    // Sharing a buffer, or an offset of 0, saves a register or a word.
    const auto first = std::ranges::find(kernel.expression.terms(), term.access.buffer,
                                         [](const Term& each) { return each.access.buffer; });
    add(Shape{static_cast<int64_t>(term.kind), static_cast<int64_t>(term.dtype),
              first - kernel.expression.terms().begin(), term.access.address.offset == 0,
              std::bit_cast<int64_t>(term.access.fill), static_cast<int64_t>(term.map_op),
              static_cast<int64_t>(term.reduce_op), term.index_stride,
              std::ssize(term.access.guards)});
    add(term.arguments);
    add(term.access.address.steps);
    for (const Guard& guard : term.access.guards) {
      add(guard.steps);
      add(Shape{guard.begin, guard.end});
    }
  }
  return key;
}

}  // namespace

Shape granules(const Problem& problem, size_t lane_axis, const arch::ChipSpec& chip) {
  Shape sizes(problem.rank(), 1);
  if (sizes.empty()) return sizes;
  if (problem.contraction < 0) {
    sizes[lane_axis] = chip.core.vector.lanes;
    return sizes;
  }
  const Expression& expression = problem.kernel.expression;
  const DType dtype = expression[expression[problem.contraction].arguments[0]].dtype;
  sizes[lane_axis] = chip.core.matrix.count * chip.core.matrix.columns;
  sizes.back() = arch::pass_depth(chip, chip_type(dtype));
  return sizes;
}

Mapping make_mapping(const Problem& problem, Tiling tiling, std::vector<int64_t> split) {
  Mapping mapping{std::move(tiling), std::move(split)};
  order_loops(problem, mapping, 0);
  return mapping;
}

std::optional<Mapping> best_with_tiling(const Problem& problem, const Tiling& tiling,
                                        const arch::ChipSpec& chip) {
  const std::optional<TilePlan> plan = plan_tile(problem, tiling, chip);
  if (!plan) return std::nullopt;
  const CostModel model(problem, *plan, chip);
  if (!model.can_fit()) return std::nullopt;

  // Loop order matters only for which of the two main operands stays.
  const AxisSet kept = first_axes(problem.rank()) & ~problem.kernel.reduced;
  std::vector<AxisSet> outers = {0};
  for (size_t i = 0; i < std::min<size_t>(plan->tiles.size(), 2); ++i) {
    if ((kept & ~plan->tiles[i].axes) != 0) outers.push_back(plan->tiles[i].axes);
  }
  std::optional<Mapping> best;
  Mapping mapping{tiling, Shape(problem.rank(), 1)};
  for_splits(problem, mapping, 0, chip.core.count, [&] {
    for (const AxisSet outer : outers) {
      order_loops(problem, mapping, outer);
      mapping.estimate = model.cycles(mapping);
      if (mapping.estimate < (best ? best->estimate : kNever)) best = mapping;
    }
  });
  return best;
}

const std::optional<Mapping>& Mapper::map(const Problem& problem) {
  const auto [entry, is_new] = known_.try_emplace(signature(problem));
  std::optional<Mapping>& best = entry->second;
  if (!is_new) return best;
  for (const size_t lane_axis : lane_axes(problem, chip_)) {
    Mapping found = Search(problem, lane_axis, chip_).run();
    if (found.estimate < (best ? best->estimate : kNever)) best = std::move(found);
  }
  return best;
}

}  // namespace tilery::compiler
