#include "schedule/attention/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedule/attention/cost.hpp"
#include "schedule/attention/emit.hpp"
#include "tilery/arch/encoding.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Tiles this many times smaller than the largest that fits spend too long between instructions.
constexpr int64_t kSmallestShare = 64;
// An operand takes a word only if it is not 0, so another core's loop can be a little longer than
// the one that was measured.
constexpr int64_t kSpareWords = 8;
// In one item. They share the cost of its instructions, which more would hardly lessen.
constexpr int64_t kMaxHeads = 8;

/// Why the plan needs more than a core has, if it does.
std::optional<std::string> excess_of(const AttentionProblem& problem, const AttentionPlan& plan,
                                     const std::vector<Buffer>& buffers,
                                     const arch::ChipSpec& chip) {
  if (plan.scratchpad_end > chip.core.scratchpad.size) return "the tiles do not fit the scratchpad";
  ProgramBuilder code;
  const int64_t cores = working_cores(problem, plan.tiling, chip);
  const SequencerNeeds needs = write_attention(problem, plan, cores - 1, cores, buffers, code);
  if (needs.registers > arch::kScalarRegisters) return "there are too few scalar registers";
  if ((needs.loop_words + kSpareWords) * int64_t{sizeof(arch::Word)} >
      chip.core.instruction_buffer) {
    return "the loop does not fit the instruction buffer";
  }
  return std::nullopt;
}

class AttentionPhase final : public Phase {
 public:
  AttentionPhase(AttentionProblem problem, AttentionPlan plan, const arch::ChipSpec& chip)
      : problem_(std::move(problem)),
        plan_(std::move(plan)),
        cost_(price_attention(problem_, plan_, chip)),
        cores_(working_cores(problem_, plan_.tiling, chip)) {
    problem_.kernel.flops = cost_.flops;
    if (problem_.has_run_time_bound()) problem_.kernel.max_macs = cost_.macs;
  }

  [[nodiscard]] const Kernel& kernel() const override { return problem_.kernel; }
  [[nodiscard]] double estimate() const override { return cost_.cycles; }
  [[nodiscard]] Traffic traffic() const override { return cost_.traffic; }
  [[nodiscard]] int64_t cores() const override { return cores_; }
  [[nodiscard]] int64_t scratchpad_end() const override { return plan_.scratchpad_end; }
  [[nodiscard]] bool uses(arch::Engine::Code /*engine*/) const override { return true; }

  [[nodiscard]] std::string summary() const override {
    const AttentionTiling& tiling = plan_.tiling;
    return fmt::format("tile {}x{}x({}) of {}x{}x({}), cores {}x({}){}{}", tiling.group,
                       tiling.queries, tiling.keys, problem_.group(), problem_.queries(),
                       problem_.keys(), cores_ / tiling.parts, tiling.parts, holding(), skipping());
  }

  [[nodiscard]] std::string loop_nest() const override {
    const AttentionTiling& tiling = plan_.tiling;
    return fmt::format(
        "for each of {} tiles of {} queries in {} head(s), over {} core(s)\n"
        "  load the queries\n"
        "  for each tile of {} of the {} keys, in {} part(s){}{}\n"
        "    load the keys; multiply by the queries over a depth of {}\n"
        "    score, in {} instruction(s) with {} more load(s); raise the maximum; exponentiate; "
        "sum\n"
        "    one tile behind: load the values; multiply into {} columns; rescale and add\n"
        "  {}divide by the sum; store\n",
        count_items(problem_, tiling), tiling.queries, tiling.group, cores_ / tiling.parts,
        tiling.keys, problem_.keys(), tiling.parts, holding(), skipping(), problem_.depth(),
        plan_.scores.size(), plan_.masks.size(), problem_.width(),
        tiling.parts > 1 ? "merge the parts; " : "");
  }

  void write(int64_t core, const std::vector<Buffer>& buffers,
             ProgramBuilder& code) const override {
    write_attention(problem_, plan_, core, cores_, buffers, code);
  }

 private:
  [[nodiscard]] std::string holding() const {
    const AttentionTiling& tiling = plan_.tiling;
    if (!tiling.holds_keys()) return "";
    return fmt::format(", keys of {} head(s) held {} abreast", tiling.heads, tiling.abreast);
  }

  [[nodiscard]] std::string_view skipping() const {
    if (problem_.attention.bounds.empty()) return "";
    return problem_.has_run_time_bound() ? ", skipping masked keys at run time"
                                         : ", skipping masked keys";
  }

  AttentionProblem problem_;
  AttentionPlan plan_;
  AttentionCost cost_;
  int64_t cores_;
};

/// Powers of two, which suit the lanes, multiples of the arrays' `side`, and a few even cuts.
std::set<int64_t> sizes_along(int64_t extent, int64_t side) {
  std::set<int64_t> sizes;
  for (int64_t size = 1; size < extent; size *= 2) sizes.insert(size);
  for (int64_t size = side; size < extent; size *= 2) sizes.insert(size);
  for (int64_t cuts = 1; cuts <= 3; ++cuts) sizes.insert(arch::ceil_div(extent, cuts));
  return sizes;
}

/// Those with no fault in which the keys stream.
std::vector<AttentionTiling> streaming_tilings(const AttentionProblem& problem,
                                               const arch::ChipSpec& chip) {
  const auto& matrix = chip.core.matrix;
  std::vector<AttentionTiling> tilings;
  for (int64_t group = std::min(problem.group(), chip.core.accumulators.size); group > 0; --group) {
    if (problem.group() % group != 0) continue;
    for (const int64_t queries : sizes_along(problem.queries(), matrix.count * matrix.columns)) {
      for (const int64_t keys : sizes_along(problem.keys(), matrix.rows)) {
        AttentionTiling tiling{queries, group, keys};
        if (fault_of(problem, tiling, chip)) continue;
        tilings.push_back(tiling);
        for (tiling.parts = chip.core.count / count_items(problem, tiling); tiling.parts > 1;
             tiling.parts /= 2) {
          if (!fault_of(problem, tiling, chip)) tilings.push_back(tiling);
        }
      }
    }
  }
  return tilings;
}

/// Those with no fault in which the arrays hold the keys. A key streams in a cycle, and a pass that
/// holds one in each column loads in as many cycles as the arrays have rows. So this pays only
/// where the arrays are wider than they are deep, and there are too few queries to fill them.
std::vector<AttentionTiling> holding_tilings(const AttentionProblem& problem,
                                             const arch::ChipSpec& chip) {
  const int64_t columns = chip.core.matrix.count * chip.core.matrix.columns;
  std::vector<AttentionTiling> tilings;
  if (columns <= chip.core.matrix.rows || problem.queries() * problem.group() >= columns)
    return tilings;
  for (const int64_t keys : sizes_along(problem.keys(), columns)) {
    for (int64_t abreast = 1; (abreast - 1) * problem.width() < columns; abreast *= 2) {
      for (int64_t heads = 1; heads <= kMaxHeads; ++heads) {
        const AttentionTiling tiling{problem.queries(), problem.group(), keys, 1, abreast, heads};
        if (!fault_of(problem, tiling, chip)) tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

int64_t points_of(const AttentionTiling& tiling) {
  return tiling.heads * tiling.rows() * tiling.keys;
}

}  // namespace

std::vector<AttentionTiling> search_attention(const Kernel& kernel,
                                              const std::vector<Buffer>& buffers,
                                              const arch::ChipSpec& chip, size_t limit) {
  const AttentionProblem problem(kernel, buffers);
  std::vector<std::pair<double, AttentionTiling>> priced;
  for (const auto family : {streaming_tilings, holding_tilings}) {
    std::vector<AttentionTiling> candidates = family(problem, chip);
    std::ranges::stable_sort(candidates, std::greater(), points_of);
    int64_t min_points = 0;
    for (const AttentionTiling& tiling : candidates) {
      if (points_of(tiling) < min_points) break;
      const AttentionPlan plan = plan_attention(problem, tiling, chip);
      if (plan.scratchpad_end > chip.core.scratchpad.size) continue;
      min_points = std::max(min_points, points_of(tiling) / kSmallestShare);
      priced.emplace_back(price_attention(problem, plan, chip).cycles, tiling);
    }
  }
  std::ranges::stable_sort(priced, {}, [](const auto& each) { return each.first; });
  std::vector<AttentionTiling> tilings;
  for (const auto& [cycles, tiling] : priced) {
    if (tilings.size() == limit) break;
    if (!excess_of(problem, plan_attention(problem, tiling, chip), buffers, chip)) {
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

std::unique_ptr<Phase> attention_phase(const Kernel& kernel, const AttentionTiling& tiling,
                                       const std::vector<Buffer>& buffers,
                                       const arch::ChipSpec& chip) {
  AttentionProblem problem(kernel, buffers);
  std::optional<std::string> fault = fault_of(problem, tiling, chip);
  if (!fault) {
    AttentionPlan plan = plan_attention(problem, tiling, chip);
    fault = excess_of(problem, plan, buffers, chip);
    if (!fault) return std::make_unique<AttentionPhase>(std::move(problem), std::move(plan), chip);
  }
  throw Error(
      fmt::format("attention over {} queries, a group of {} and {} keys cannot take '{}': {}",
                  problem.queries(), problem.group(), problem.keys(), to_text(tiling), *fault));
}

std::vector<int64_t> attention_signature(const Kernel& kernel, const std::vector<Buffer>& buffers) {
  const Attention& attention = *kernel.attention;
  const auto home = [&](const Access& access) {
    return access.buffer < 0 ? -1 : static_cast<int64_t>(buffers[access.buffer].home);
  };
  std::vector<int64_t> key = {static_cast<int64_t>(attention.value_axis),
                              static_cast<int64_t>(attention.query_axis),
                              static_cast<int64_t>(attention.group_axis),
                              attention.partials,
                              attention.empty_rows_are_zero ? 1 : 0,
                              attention.score_limit == 0 ? 0 : 1,
                              attention.mask_is_added ? 1 : 0,
                              std::ssize(attention.bounds),
                              home(kernel.output)};
  for (const Term& term : kernel.expression.terms()) key.push_back(home(term.access));
  for (const KeyBound& bound : attention.bounds) {
    key.insert(key.end(), {bound.is_upper ? 1 : 0, bound.slope, bound.offset, bound.shift});
  }
  for (const DType cast : attention.casts) key.push_back(static_cast<int64_t>(cast));
  return key;
}

}  // namespace tilery::compiler
