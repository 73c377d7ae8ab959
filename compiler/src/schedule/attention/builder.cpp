// Attention's tilings, for the search and for mappings files.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lower/core_writer.hpp"
#include "schedule/attention/plan.hpp"
#include "schedule/search.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// In one item. They share the cost of its instructions, which more would hardly lessen.
constexpr int64_t kMaxHeads = 8;

/// Powers of two, which suit the lanes, multiples of the arrays' `sides`, and a few even cuts.
Shape sizes_along(int64_t extent, std::initializer_list<int64_t> sides) {
  std::set<int64_t> sizes;
  for (int64_t size = 1; size < extent; size *= 2) sizes.insert(size);
  for (const int64_t side : sides) {
    for (int64_t size = side; size < extent; size *= 2) sizes.insert(size);
  }
  for (int64_t cuts = 1; cuts <= 3; ++cuts) sizes.insert(arch::ceil_div(extent, cuts));
  return {sizes.begin(), sizes.end()};
}

AttentionTiling tiling_of(const Mapping& mapping) {
  const Shape& sizes = mapping.tiling.sizes;
  return {sizes[0],
          sizes[1],
          sizes[2],
          mapping.split[0],
          mapping.abreast,
          mapping.heads,
          mapping.stagings[1].keep == Staging::Keep::scratchpad};
}

Mapping mapping_of(const AttentionTiling& tiling) {
  return {
      .tiling = {{tiling.queries, tiling.group, tiling.keys}},
      .split = {tiling.parts},
      .stagings = {{{},
                    {tiling.keeps_values ? Staging::Keep::scratchpad : Staging::Keep::nowhere}}},
      .abreast = tiling.abreast,
      .heads = tiling.heads};
}

class AttentionBuilder final : public Builder {
 public:
  AttentionBuilder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                   const arch::ChipSpec& chip)
      : problem_(kernel, buffers),
        chip_(chip),
        columns_(chip.core.matrix.count * chip.core.matrix.columns) {}

  [[nodiscard]] std::vector<Space> spaces() const override {
    Shape groups;
    for (int64_t group = 1; group <= std::min(problem_.group(), chip_.core.accumulators.size);
         ++group) {
      if (problem_.group() % group == 0) groups.push_back(group);
    }
    const Shape queries = sizes_along(problem_.queries(), {columns_});
    Shape keys = sizes_along(problem_.keys(), {chip_.core.matrix.rows, columns_});
    std::erase_if(keys, [&](int64_t size) { return size % problem_.attention.page_size != 0; });
    Space space{.choices = {queries, groups, keys}};
    for (const int64_t group : {groups.back(), groups.front()}) {
      space.starts.push_back({nearest(queries, real(columns_) / real(group)), group,
                              nearest(keys, real(chip_.core.matrix.rows))});
    }
    space.starts.push_back({queries.back(), groups.back(), nearest(keys, real(columns_))});
    return {space};
  }

  void arrange(const Tiling& sizes, Contest& contest) const override {
    const auto enter = [&](const AttentionTiling& tiling) {
      if (fault_of(problem_, tiling, chip_)) return;
      const AttentionPlanner plan(problem_, tiling, chip_);
      if (obstacle_of(plan.program, 0, chip_) != Obstacle::none) return;
      Mapping mapping = mapping_of(tiling);
      contest.enter(mapping, plan.program, CostModel(plan.program, chip_));
    };
    const AttentionTiling whole{sizes.sizes[0], sizes.sizes[1], sizes.sizes[2]};
    AttentionTiling tiling = whole;
    enter(tiling);
    if (problem_.attention.turning >= 0) {
      AttentionTiling keeping = whole;
      keeping.keeps_values = true;
      enter(keeping);
    }
    for (tiling.parts = chip_.core.count / count_items(problem_, whole); tiling.parts > 1;
         tiling.parts /= 2)
      enter(tiling);

    // A key streams in a cycle, and a pass that holds one in each column loads in as many cycles as
    // the arrays have rows. So holding them pays only where the arrays are wider than they are
    // deep, and there are too few queries to fill them.
    const int64_t rows = problem_.queries() * problem_.group();
    if (columns_ <= chip_.core.matrix.rows || rows >= columns_ || whole.rows() < rows) return;
    tiling = whole;
    for (tiling.abreast = 1; (tiling.abreast - 1) * problem_.width() < columns_;
         tiling.abreast *= 2) {
      for (tiling.heads = 1; tiling.heads <= kMaxHeads; ++tiling.heads) enter(tiling);
    }
  }

  [[nodiscard]] Shape signature() const override {
    const Attention& attention = problem_.attention;
    Shape key = {static_cast<int64_t>(attention.value_axis),
                 static_cast<int64_t>(attention.query_axis),
                 static_cast<int64_t>(attention.group_axis),
                 attention.partials,
                 attention.second_product,
                 attention.sink,
                 attention.turning,
                 attention.page_table,
                 attention.page_size,
                 attention.diagonal,
                 attention.skip_block,
                 attention.empty_rows_are_zero ? 1 : 0,
                 attention.score_limit == 0 ? 0 : 1,
                 attention.mask_is_added ? 1 : 0,
                 std::ssize(attention.bounds),
                 problem_.output_in_dram ? 1 : 0};
    key.insert(key.end(), attention.widened.begin(), attention.widened.end());
    key.insert(key.end(), problem_.in_dram.begin(), problem_.in_dram.end());
    for (const KeyBound& bound : attention.bounds) {
      key.insert(key.end(), {bound.is_upper ? 1 : 0, bound.slope, bound.offset, bound.shift});
    }
    for (const DType cast : attention.casts) key.push_back(static_cast<int64_t>(cast));
    return key;
  }

  [[nodiscard]] Phase build(const Mapping& mapping) const override {
    const AttentionTiling tiling = tiling_of(mapping);
    tile::Program program = AttentionPlanner(problem_, tiling, chip_).program;
    std::string summary =
        fmt::format("tile {}x{}x({}) of {}x{}x({}), cores {}x({})", tiling.group, tiling.queries,
                    tiling.keys, problem_.group(), problem_.queries(), problem_.keys(),
                    program.cores / tiling.parts, tiling.parts);
    if (tiling.holds_keys())
      summary += fmt::format(", keys of {} head(s) held {} abreast", tiling.heads, tiling.abreast);
    if (problem_.attention.page_table >= 0)
      summary += fmt::format(", pages of {} keys", problem_.attention.page_size);
    if (tiling.keeps_values) summary += ", keys kept as values";
    if (!problem_.attention.bounds.empty()) summary += ", skipping masked keys";
    if (problem_.attention.has_skip_table()) summary += " at run time";
    Phase phase{with_work(tiling), std::move(program), summary, chip_};
    // Widening a step ahead takes registers and words that a long mask may need.
    if (problem_.widenings[Attention::kDepthAxis].loads.empty() || fits_sequencer(phase, chip_))
      return phase;
    return {with_work(tiling), AttentionPlanner(problem_, tiling, chip_, false).program,
            std::move(summary), chip_};
  }

  [[nodiscard]] std::string to_text(const Mapping& mapping) const override {
    return compiler::to_text(tiling_of(mapping));
  }

  [[nodiscard]] Mapping parse(std::string_view text) const override {
    const AttentionTiling tiling = parse_attention_tiling(text);
    std::optional<std::string> fault = fault_of(problem_, tiling, chip_);
    if (!fault && obstacle_of(AttentionPlanner(problem_, tiling, chip_).program, 0, chip_) !=
                      Obstacle::none) {
      fault = "the tiles do not fit the scratchpad";
    }
    if (!fault) return mapping_of(tiling);
    throw Error(
        fmt::format("attention over {} queries, a group of {} and {} keys cannot take '{}': {}",
                    problem_.queries(), problem_.group(), problem_.keys(), text, *fault));
  }

 private:
  /// The kernel, with its work counted without the keys that are known to be skipped.
  [[nodiscard]] Kernel with_work(const AttentionTiling& tiling) const {
    const int64_t tiles = arch::ceil_div(problem_.queries(), tiling.queries);
    const int64_t heads = count_items(problem_, tiling) / tiles * tiling.group * tiling.heads;
    const int64_t line =
        std::max<int64_t>(tiling.abreast, 1) * heads_abreast(problem_, tiling) * problem_.width();
    const int64_t granule = key_granule(problem_, tiling, chip_);
    Kernel kernel = problem_.kernel;
    kernel.flops = 0;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const auto [begin, end] = key_range(problem_, tiling, granule, tile);
      const int64_t queries = std::min(tiling.queries, problem_.queries() - tile * tiling.queries);
      kernel.flops += 2 * heads * queries * (end - begin) * (problem_.depth() + problem_.width());
      if (problem_.attention.has_skip_table())
        kernel.max_macs += heads * tiling.queries * (end - begin) * (problem_.depth() + line);
    }
    return kernel;
  }

  AttentionProblem problem_;
  const arch::ChipSpec& chip_;
  int64_t columns_;  // of a core's arrays
};

}  // namespace

std::unique_ptr<Builder> attention_builder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                                           const arch::ChipSpec& chip) {
  return std::make_unique<AttentionBuilder>(kernel, buffers, chip);
}

}  // namespace tilery::compiler
