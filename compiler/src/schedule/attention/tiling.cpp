#include "schedule/attention/tiling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <sstream>

#include "schedule/attention/programs.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using tile::Operand;

/// The score as a kernel of its own, which loads the product.
std::vector<Stage> score_stages(const Kernel& kernel, const std::vector<AxisSet>& axes) {
  const Attention& attention = *kernel.attention;
  if (attention.score == attention.product) return {Stage{.inputs = {attention.product}}};
  Kernel score{.extents = kernel.extents};
  for (int term = 0; term <= attention.score; ++term) {
    if (term != attention.product) {
      score.expression.add(kernel.expression[term]);
      continue;
    }
    Access product{.address = {0, Shape(kernel.extents.size())}};
    for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
      product.address.steps[axis] = contains(axes[term], axis) ? 1 : 0;
    }
    score.expression.add(Term::load(product, DType::fp32));
  }
  return make_stages(score);
}

Widening widening_of(const Expression& terms, int root) {
  const Expression own = part_of(terms, root);
  Widening widening{.program = softmax_programs::widening(own)};
  for (const Term& term : own.terms()) {
    if (term.kind != Term::Kind::load) continue;
    const auto place = std::ranges::find(terms.terms(), term) - terms.terms().begin();
    widening.loads.push_back(static_cast<int>(place));
  }
  return widening;
}

/// A bound over a whole tile of queries is `slope * first_query` plus this, before its shift. For
/// an upper bound that is one past the last key.
int64_t tile_offset(const KeyBound& bound, const AttentionTiling& tiling) {
  const int64_t across = bound.slope * (tiling.queries - 1);
  return bound.offset +
         (bound.is_upper ? std::max<int64_t>(across, 0) + 1 : std::min<int64_t>(across, 0));
}

struct Fold {
  int64_t keys = 1;
  int64_t cycles = 0;  ///< of one reduction over a step's keys
};

/// Unless it `pads`, the fold divides the keys and their tile.
Fold best_fold(const AttentionProblem& problem, const AttentionTiling& tiling,
               const arch::ChipSpec& chip, bool pads) {
  constexpr int64_t kInstructionCycles = 16;
  const int64_t pitch = key_pitch(problem, tiling, chip);
  const auto beats = [&](int64_t keys) {
    return arch::ceil_div(keys * pitch, chip.core.vector.lanes);
  };
  const auto suits = [&](int64_t size) {
    return pads ? size < tiling.keys
                : tiling.keys % size == 0 && problem.keys() % size == 0 &&
                      size * tiling.parts <= problem.keys();
  };
  const int64_t padding = pads ? beats(tiling.keys) + kInstructionCycles : 0;
  Fold best{1, tiling.keys * beats(1)};
  for (int64_t size = 2; suits(size); size *= 2) {
    const int64_t cycles = arch::ceil_div(tiling.keys, size) * beats(size) + size * beats(1) +
                           kInstructionCycles + padding;
    if (cycles < best.cycles) best = {size, cycles};
  }
  return best;
}

}  // namespace

AttentionProblem::AttentionProblem(Kernel unmapped, const std::vector<Buffer>& buffers)
    : kernel(std::move(unmapped)),
      attention(*kernel.attention),
      axes(kernel.expression.axes(Attention::kDepthAxes)),
      output_in_dram(buffers[kernel.output.buffer].in_dram()),
      invert_total(softmax_programs::invert(attention)),
      scale_sums(softmax_programs::product(attention.casts)) {
  stages = score_stages(kernel, axes);
  for (const Term& term : kernel.expression.terms()) {
    in_dram.push_back(term.reads_memory() && buffers[term.access.buffer].in_dram());
  }
  std::array wide = attention.widened;
  int& first = wide[Attention::kDepthAxis];
  int& second = wide[Attention::kSecondDepthAxis];
  if (attention.second_product >= 0 && (first >= 0) != (second >= 0)) {
    const int product = first < 0 ? attention.product : attention.second_product;
    (first < 0 ? first : second) = kernel.expression[product].arguments[0];
  }
  for (size_t axis = 0; axis < wide.size(); ++axis) {
    if (wide[axis] >= 0) widenings[axis] = widening_of(kernel.expression, wide[axis]);
  }
}

size_t AttentionProblem::head_axis() const {
  for (size_t axis = kernel.extents.size() - 1; axis > Attention::kNoAxis; --axis) {
    const bool is_batch = axis != attention.value_axis && axis != attention.query_axis &&
                          axis != attention.group_axis;
    if (is_batch && kernel.extents[axis] > 1) return axis;
  }
  return Attention::kNoAxis;
}

std::string to_text(const AttentionTiling& tiling) {
  const std::string held = tiling.holds_keys()
                               ? fmt::format(", abreast {}, heads {}", tiling.abreast, tiling.heads)
                           : tiling.keeps_values ? ", kept"
                                                 : "";
  return fmt::format("queries {}, group {}, keys {}, parts {}{}", tiling.queries, tiling.group,
                     tiling.keys, tiling.parts, held);
}

AttentionTiling parse_attention_tiling(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words(spaced);
  const auto read = [&](std::string_view name, int64_t& value) {
    std::string word;
    return words >> word >> value && word == name && value > 0;
  };
  AttentionTiling tiling;
  tiling.keeps_values = spaced.ends_with(" kept");
  if (tiling.keeps_values) words.str(spaced.substr(0, spaced.rfind(' ')));
  const auto is_over = [&] { return (words >> std::ws).eof(); };
  if (read("queries", tiling.queries) && read("group", tiling.group) && read("keys", tiling.keys) &&
      read("parts", tiling.parts) &&
      (is_over() ||
       (read("abreast", tiling.abreast) && read("heads", tiling.heads) && is_over()))) {
    return tiling;
  }
  throw Error(
      fmt::format("a mapping of attention has four positive numbers, as in '{}', and may add "
                  "'abreast' and 'heads', or 'kept'; not '{}'",
                  to_text(AttentionTiling{64, 1, 128, 1}), text));
}

int64_t heads_abreast(const AttentionProblem& problem, const AttentionTiling& tiling) {
  return problem.interleaves_heads() ? tiling.heads : 1;
}

std::vector<ItemAxis> item_axes(const AttentionProblem& problem, const AttentionTiling& tiling) {
  const Attention& attention = problem.attention;
  std::vector<ItemAxis> axes;
  const auto add = [&](size_t axis, int64_t size) {
    const int64_t count = arch::ceil_div(problem.kernel.extents[axis], size);
    if (count > 1) axes.push_back({axis, count, size});
  };
  for (size_t axis = problem.kernel.extents.size() - 1; axis > Attention::kNoAxis; --axis) {
    if (axis == attention.value_axis || axis == attention.query_axis) continue;
    const int64_t heads = axis == problem.head_axis() ? tiling.heads : 1;
    add(axis, axis == attention.group_axis ? tiling.group : heads);
  }
  add(attention.query_axis, tiling.queries);
  return axes;
}

int64_t count_items(const AttentionProblem& problem, const AttentionTiling& tiling) {
  int64_t items = 1;
  for (const ItemAxis& each : item_axes(problem, tiling)) items *= each.count;
  return items;
}

std::optional<std::string> fault_of(const AttentionProblem& problem, const AttentionTiling& tiling,
                                    const arch::ChipSpec& chip) {
  if (tiling.queries > problem.queries() || tiling.keys > problem.keys()) {
    return "a tile is longer than its axis";
  }
  if (problem.group() % tiling.group != 0) return "the group does not divide its axis";
  if (problem.heads() % tiling.heads != 0) return "the heads do not divide their axis";
  if (tiling.heads > 1 && problem.attention.has_skip_table() &&
      contains(problem.axes[problem.attention.bounds.back().shift], problem.head_axis())) {
    return "each head skips keys of its own";
  }
  const int64_t abreast = std::max<int64_t>(tiling.abreast, 1);
  if (!std::has_single_bit(static_cast<uint64_t>(abreast)) || tiling.keys % abreast != 0 ||
      problem.keys() % abreast != 0) {
    return "the keys abreast must be a power of two that divides the keys and their tile";
  }
  if (const Attention& attention = problem.attention; attention.page_table >= 0) {
    if (tiling.keys % attention.page_size != 0 || abreast > attention.page_size ||
        tiling.parts * attention.page_size > problem.keys()) {
      return "a tile and a core's part must be whole pages, and a page whole lines";
    }
    if (tiling.heads > 1 && contains(problem.axes[attention.page_table], problem.head_axis()))
      return "each head has pages of its own";
  }
  if (tiling.holds_keys() && tiling.parts > 1) return "cores cannot share keys that they hold";
  if (tiling.keeps_values && (tiling.holds_keys() || tiling.parts > 1 ||
                              tiling.rows() * tiling.keys > problem.attention.turn_elements)) {
    return "only a small tile of streaming keys that are also the values, on one core, can be kept";
  }
  const int64_t accumulators = chip.core.accumulators.size / 4 / tiling.heads / abreast;
  const int64_t line = abreast * heads_abreast(problem, tiling) * problem.width();
  if (tiling.rows() > accumulators / (tiling.keys / abreast + line)) {
    return "the tiles do not fit the accumulators";
  }
  if (problem.depth() > chip.core.scratchpad.size) return "a query does not fit the scratchpad";
  const int64_t items = count_items(problem, tiling);
  if (std::max(items, 2 * problem.keys()) >= tile::Scalars::kMaxDividend)
    return "there are too many tiles";
  if (tiling.parts > 1 && (problem.attention.partials < 0 || tiling.parts > problem.keys() ||
                           tiling.parts > chip.core.count / items)) {
    return "the keys cannot be shared among that many cores";
  }
  return std::nullopt;
}

int64_t key_pitch(const AttentionProblem& problem, const AttentionTiling& tiling,
                  const arch::ChipSpec& chip) {
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(tiling.rows())));
  const int64_t sums = padded * tiling.keys + tiling.rows() * problem.width();
  return padded < chip.core.vector.lanes && 4 * sums <= chip.core.accumulators.size ? padded
                                                                                    : tiling.rows();
}

int64_t key_granule(const AttentionProblem& problem, const AttentionTiling& tiling,
                    const arch::ChipSpec& chip) {
  return std::max(problem.attention.page_size, tiling.holds_keys()
                                                   ? tiling.abreast
                                                   : best_fold(problem, tiling, chip, false).keys);
}

int64_t key_fold(const AttentionProblem& problem, const AttentionTiling& tiling,
                 const arch::ChipSpec& chip) {
  if (tiling.holds_keys()) return 1;
  const Fold whole = best_fold(problem, tiling, chip, false);
  const Fold padded = best_fold(problem, tiling, chip, true);
  return padded.cycles < whole.cycles ? padded.keys : whole.keys;
}

std::pair<Operand, Operand> key_range(const AttentionProblem& problem,
                                      const AttentionTiling& tiling, int64_t granule,
                                      tile::Scalars& scalars, Operand first_query,
                                      std::span<const Operand> shifts) {
  Operand begin = 0;
  Operand end = problem.keys();
  for (size_t i = 0; i < problem.attention.bounds.size(); ++i) {
    const KeyBound& bound = problem.attention.bounds[i];
    if (shifts.empty() && bound.shift >= 0) continue;
    const Operand key = scalars.mul(first_query, bound.slope,
                                    (shifts.empty() ? 0 : shifts[i]) + tile_offset(bound, tiling));
    (bound.is_upper ? end : begin) =
        bound.is_upper ? scalars.min(end, key) : scalars.max(begin, key);
  }
  const int64_t least = granule * tiling.parts;
  end = scalars.compute(arch::ScalarOp::bit_and, scalars.max(end, least, granule - 1), -granule);
  if (begin == Operand(0)) return {begin, end};
  return {scalars.compute(arch::ScalarOp::bit_and, scalars.min(begin, end - least), -granule), end};
}

std::pair<int64_t, int64_t> key_range(const AttentionProblem& problem,
                                      const AttentionTiling& tiling, int64_t granule,
                                      int64_t tile) {
  const int64_t first_query = std::max<int64_t>(problem.queries() - (tile + 1) * tiling.queries, 0);
  tile::Scalars folded;
  const auto [begin, end] = key_range(problem, tiling, granule, folded, first_query, {});
  return {begin.constant, end.constant};
}

// Bounds are straight lines, so the first tile or the last skips the most.
bool skips_keys(const AttentionProblem& problem, const AttentionTiling& tiling, int64_t granule) {
  const auto skips = [&](int64_t tile) {
    const auto [begin, end] = key_range(problem, tiling, granule, tile);
    return end - begin < problem.keys();
  };
  return problem.attention.has_skip_table() || skips(0) ||
         skips(arch::ceil_div(problem.queries(), tiling.queries) - 1);
}

}  // namespace tilery::compiler
