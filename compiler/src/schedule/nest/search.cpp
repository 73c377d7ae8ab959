#include "schedule/nest/search.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr size_t kCandidates = 64;
constexpr int64_t kMaxWastedPercent = 3;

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
    for (const int64_t factor : {int64_t{1}, int64_t{3}, int64_t{5}, int64_t{7}, cores})
      add(count * factor);
  }
  for (int64_t size = granule; size < extent; size *= 2) sizes.insert(size);
  // Whole granules can leave one core short, and pad a packed weight.
  for (const int64_t size : std::vector(sizes.begin(), sizes.end())) {
    const int64_t count = ceil_div(extent, size);
    const bool is_wasteful = (count * size - extent) * 100 > extent * kMaxWastedPercent;
    if (size >= granule && is_wasteful) sizes.insert(ceil_div(extent, count));
  }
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

  /// Adds the best mapping of each tiling that it tries.
  void run(std::vector<Mapping>& found) {
    Shape smallest;
    Shape granular;
    Shape deep;
    for (size_t axis = 0; axis < problem_.rank(); ++axis) {
      const std::vector<int64_t>& sizes = choices_[axis];
      smallest.push_back(sizes.front());
      granular.push_back(std::clamp(granules_[axis], sizes.front(), sizes.back()));
      deep.push_back(problem_.is_reduced(axis) ? sizes.back() : granular.back());
    }
    climb(price(granular).estimate < kNever ? granular : smallest);
    // Keeping a whole reduction in one tile lets an operand stay, a valley of its own.
    climb(deep);
    // So are tiles that span a contraction's columns, and tall ones.
    if (problem_.contraction >= 0) {
      Shape wide = with_rows(granular, chip_.core.matrix.rows);
      wide[lane_axis_] = choices_[lane_axis_].back();
      climb(wide);
      climb(with_rows(granular, 8 * chip_.core.matrix.rows));
    }
    for (auto& [sizes, mapping] : priced_) {
      if (mapping.estimate < kNever) found.push_back(std::move(mapping));
    }
  }

  void enumerate(std::vector<Mapping>& found, size_t limit, Shape sizes = {}) const {
    if (found.size() > limit) return;
    if (sizes.size() == problem_.rank()) {
      return for_arrangements(problem_, {sizes, lane_axis_}, chip_,
                              [&](const Mapping& mapping) { found.push_back(mapping); });
    }
    sizes.push_back(0);
    for (const int64_t size : choices_[sizes.size() - 1]) {
      sizes.back() = size;
      enumerate(found, limit, sizes);
    }
  }

 private:
  /// With about `rows` along each axis that is neither reduced nor the lanes'.
  [[nodiscard]] Shape with_rows(Shape sizes, int64_t rows) const {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (axis != lane_axis_ && !problem_.is_reduced(axis)) sizes[axis] = scaled(axis, rows, 1);
    }
    return sizes;
  }

  void climb(const Shape& start) {
    const Mapping* best = &price(start);
    if (best->estimate == kNever) return;
    for (const Mapping* from = nullptr; from != best;) {
      from = best;
      const auto attempt = [&](const Shape& sizes) {
        if (const Mapping& next = price(sizes); next.estimate < best->estimate) best = &next;
      };
      // Small moves first, so that no axis takes all the memory before the others have grown.
      for_small_moves(from->tiling.sizes, attempt);
      if (best == from) for_large_moves(from->tiling.sizes, attempt);
    }
  }

  /// The nearest choice that is at least `factor` times larger, or with a factor under 1 smaller.
  [[nodiscard]] int64_t scaled(size_t axis, int64_t size, double factor) const {
    const std::vector<int64_t>& sizes = choices_[axis];
    const double target = static_cast<double>(size) * factor;
    const auto above = std::ranges::partition_point(
        sizes, [&](int64_t each) { return static_cast<double>(each) < target; });
    if (factor >= 1) return above == sizes.end() ? sizes.back() : *above;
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
  const Kernel& kernel = problem.kernel;
  const size_t innermost = problem.innermost_lane_axis();
  if (problem.rank() == 0 || problem.contraction >= 0) return {innermost};
  std::set<size_t> axes = {innermost};
  if (kernel.extents[innermost] >= chip.core.vector.lanes || problem.stages.empty()) return axes;
  axes.insert(std::ranges::max_element(kernel.extents) - kernel.extents.begin());
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (kernel.output.address.steps[axis] == 1) axes.insert(axis);
  }
  return axes;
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

std::vector<Mapping> search(const Problem& problem, const arch::ChipSpec& chip) {
  std::vector<Mapping> found;
  for (const size_t lane_axis : lane_axes(problem, chip)) {
    Search(problem, lane_axis, chip).run(found);
  }
  std::ranges::stable_sort(found, {}, &Mapping::estimate);
  if (found.size() > kCandidates) found.resize(kCandidates);
  return found;
}

std::vector<Mapping> every_mapping(const Problem& problem, const arch::ChipSpec& chip,
                                   size_t limit) {
  std::vector<Mapping> found;
  for (const size_t lane_axis : lane_axes(problem, chip)) {
    Search(problem, lane_axis, chip).enumerate(found, limit);
  }
  return found;
}

}  // namespace tilery::compiler
