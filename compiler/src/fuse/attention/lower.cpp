#include "fuse/attention/lower.hpp"

#include <algorithm>

#include "fuse/attention/gathering.hpp"
#include "fuse/attention/mask.hpp"
#include "fuse/attention/skips.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kMaxBounds = 4;
constexpr int64_t kTurnedPasses = 4;  // of the arrays, along each side of a tile of weights

// A mask is scanned if that takes at most this share of attention's time, by these rough counts.
constexpr double kMaxScanShare = 0.125;
constexpr double kScanStartCycles = 1000;
constexpr double kLaneStepsPerPoint = 8;  // of a scan, and of a softmax
constexpr int64_t kMinPassesOfKeys = 4;   // with fewer, the keys are about one tile

class Lowering {
 public:
  Lowering(const AttentionMatch& match, std::span<const Fragment> leaves,
           const arch::ChipSpec& chip, ScheduleWriter& writer)
      : trace_(match.trace), chip_(chip), writer_(writer), attention_(match.attention) {
    kernel_.extents = trace_.extents;
    kernel_.reduced = only(Attention::kKeyAxis) | Attention::kDepthAxes;
    kernel_.nodes = {trace_.product.id};
    Expression whole;
    const std::vector<int> placed = place_terms(match, leaves, whole);
    for (int* term :
         {&attention_.score, &attention_.product, &attention_.second_product, &attention_.values}) {
      if (*term >= 0) *term = kernel_.expression.add(part_of(whole, placed[*term]));
    }
    for (int& term : attention_.widened) {
      if (term >= 0) term = kernel_.expression.add(part_of(whole, placed[term]));
    }
    if (attention_.sink >= 0) add_sink(part_of(whole, placed[attention_.sink]));
    if (const auto& paging = match.paging) {
      const DType dtype = leaves[paging->table].root().dtype;
      attention_.page_size = paging->size;
      attention_.page_table =
          kernel_.expression.add(Term::load(access_of(paging->table, leaves), dtype));
    }
  }

  Fragment run(const TensorType& type) {
    Mask mask = read_mask(kernel_.expression, attention_.score, kernel_.extents);
    choose_rows(mask);
    add_skipping(std::move(mask));
    add_partials();
    add_turning();
    kernel_.expression.add(
        {Term::Kind::contract, DType::fp32, {attention_.score, attention_.values}});
    kernel_.output.address = flattened(trace_.root.index, type.shape, kernel_.extents.size());
    kernel_.attention = std::make_shared<const Attention>(std::move(attention_));
    return writer_.store(std::move(kernel_), type, trace_.product.id);
  }

 private:
  [[nodiscard]] int64_t extent(size_t axis) const { return kernel_.extents[axis]; }
  [[nodiscard]] int64_t columns() const {
    return chip_.core.matrix.count * chip_.core.matrix.columns;
  }

  /// As the arrays take them.
  [[nodiscard]] int keys() const {
    const int wide = attention_.widened[Attention::kDepthAxis];
    return wide >= 0 ? wide : kernel_.expression[attention_.product].arguments[0];
  }
  [[nodiscard]] int values() const {
    const int wide = attention_.widened[Attention::kKeyAxis];
    return wide >= 0 ? wide : attention_.values;
  }

  [[nodiscard]] Access access_of(int leaf, std::span<const Fragment> leaves) const {
    const Access& whole = leaves[leaf].root().access;
    Substitution change(0, trace_.extents);
    change.old_axes = trace_.leaves[leaf].index;
    return {whole.buffer, change.apply(whole.address)};
  }

  /// Marks a load of a pool, as `Attention::page_table` describes.
  static void read_by_page(Term& load, const Fragment& pool, const Access& table) {
    load.index_stride = pool.root().access.address.steps[0];
    load.index_limit = pool.shape[0];
    for (size_t axis = Attention::kNoAxis; axis < table.address.steps.size(); ++axis) {
      if (contains(table.axes(), axis)) load.access.address.steps[axis] = 1;
    }
  }

  /// Adds the trace's terms with their true accesses. Returns their new numbers.
  std::vector<int> place_terms(const AttentionMatch& match, std::span<const Fragment> leaves,
                               Expression& to) {
    const std::optional<Selection>& selection = match.selection;
    std::optional<KeyGatherer> gatherer;
    if (selection) {
      gatherer.emplace(*selection, trace_.extents, leaves[selection->leaf], writer_,
                       trace_.product.id);
      kernel_.extents[Attention::kKeyAxis] = selection->count;
    }
    std::vector<int> placed;
    for (Term term : trace_.expression.terms()) {
      for (int& argument : term.arguments) argument = placed[argument];
      if (term.kind == Term::Kind::load) {
        if (selection && gatherer && term.access.buffer == selection->leaf) {
          placed.push_back(to.add(gatherer->mask()));
          continue;
        }
        const int leaf = term.access.buffer;
        term.access = access_of(leaf, leaves);
        if (match.paging && match.paging->pools.contains(leaf))
          read_by_page(term, leaves[leaf], access_of(match.paging->table, leaves));
      }
      placed.push_back(gatherer ? gatherer->add(to, std::move(term)) : to.add(std::move(term)));
    }
    return placed;
  }

  void add_sink(Expression expression) {
    Fragment sink{kernel_.extents, {}, std::move(expression)};
    if (!sink.is_load()) sink = writer_.store(sink, trace_.product.id);
    attention_.sink = kernel_.expression.add(sink.root());
  }

  /// Of the axes that share their keys and values, the queries are what the mask slides along.
  void choose_rows(const Mask& mask) {
    const Expression& expression = kernel_.expression;
    const std::vector<AxisSet> axes = expression.axes(0);
    AxisSet taken = axes[keys()] | axes[values()] | only(attention_.value_axis);
    if (const int second = attention_.widened[Attention::kSecondDepthAxis]; second >= 0)
      taken |= axes[second];
    AxisSet sliding = 0;
    for (const MaskCondition& condition : mask.conditions) {
      sliding |= axes_of(condition.index.steps) | (condition.term >= 0 ? axes[condition.term] : 0);
    }
    std::vector<size_t> rows;
    for (size_t axis = Attention::kNoAxis + 1; axis < kernel_.extents.size(); ++axis) {
      if (!contains(taken, axis)) rows.push_back(axis);
    }
    std::ranges::stable_sort(rows, std::greater(), [&](size_t axis) {
      return std::pair(contains(sliding, axis), extent(axis));
    });
    if (!rows.empty()) attention_.query_axis = rows[0];
    if (rows.size() > 1) attention_.group_axis = rows[1];
  }

  [[nodiscard]] KeyBound bound_of(const MaskCondition& condition) const {
    const int64_t sign = -condition.index.steps[Attention::kKeyAxis];
    return {sign > 0, sign * condition.index.steps[attention_.query_axis],
            sign * condition.index.offset};
  }

  /// Whether the bounds leave every row a key. What they leave is least at the first or last row.
  [[nodiscard]] bool leaves_keys(const std::vector<MaskCondition>& conditions) const {
    for (const int64_t query : {int64_t{0}, extent(attention_.query_axis) - 1}) {
      int64_t first = 0;
      int64_t last = extent(Attention::kKeyAxis) - 1;
      for (const MaskCondition& condition : conditions) {
        const KeyBound bound = bound_of(condition);
        const int64_t key = bound.slope * query + bound.offset;
        last = bound.is_upper ? std::min(last, key) : last;
        first = bound.is_upper ? first : std::max(first, key);
      }
      if (first > last) return false;
    }
    return true;
  }

  /// Whether the condition is one straight line for every sequence and head.
  [[nodiscard]] bool is_bound(const MaskCondition& condition) const {
    const AxisSet own = only(Attention::kKeyAxis) | only(attention_.query_axis);
    return condition.term < 0 && (axes_of(condition.index.steps) & ~own) == 0;
  }

  /// Bounds cost nothing, a table of linear conditions little, and a scan of the mask the most.
  void add_skipping(Mask mask) {
    // Skipping by a finite fill is right only in rows that are known to keep a key.
    if (!mask.is_complete) mask.drop_finite();
    const bool is_linear = std::ranges::all_of(mask.tests, &MaskTest::is_linear);
    if (!is_linear && !is_worth_scanning(mask)) mask.drop_finite();
    const bool scans = is_worth_scanning(mask);
    const bool has_table = scans || !std::ranges::all_of(mask.conditions, [&](const auto& each) {
                             return is_bound(each);
                           });
    if (!has_table && !leaves_keys(mask.conditions)) mask.drop_finite();

    for (const MaskTest& test : mask.tests) {
      if (test.fill.is_finite() && (scans || !mask.conditions.empty())) limit_scores(test.fill);
    }
    const bool table_needs_all = attention_.score_limit != 0;
    std::vector<MaskCondition> tabled;
    for (const MaskCondition& condition : mask.conditions) {
      if (!is_bound(condition) || table_needs_all) tabled.push_back(condition);
      if (is_bound(condition) && !(has_table && condition.fill.is_finite()) &&
          attention_.bounds.size() < kMaxBounds) {
        attention_.bounds.push_back(bound_of(condition));
      }
    }
    if (!has_table) return;
    const SkipWriter table{kernel_, attention_, chip_, writer_, trace_.product.id};
    scans ? table.by_scanning(mask.tests) : table.by_solving(tabled);
  }

  [[nodiscard]] bool is_worth_scanning(const Mask& mask) const {
    const std::vector<AxisSet> axes = kernel_.expression.axes(Attention::kDepthAxes);
    AxisSet scanned = 0;
    bool hides_keys = false;
    for (const MaskTest& test : mask.tests) {
      scanned |= axes[test.term];
      hides_keys |= !test.is_linear && contains(axes[test.term], Attention::kKeyAxis);
    }
    const int64_t rows = chip_.core.matrix.rows;
    if (!hides_keys || extent(Attention::kKeyAxis) < kMinPassesOfKeys * rows) return false;
    const auto total = [&](AxisSet along) { return static_cast<double>(points(kernel_, along)); };
    const double each_point = kLaneStepsPerPoint / static_cast<double>(chip_.core.vector.lanes);
    // Each key streams through the arrays once for every tile of rows.
    const AxisSet shared = only(attention_.query_axis) | only(attention_.group_axis);
    const int64_t passes =
        arch::ceil_div(points(kernel_, shared), columns()) *
        arch::ceil_div(extent(Attention::kDepthAxis) + extent(attention_.value_axis), rows);
    const double attending =
        std::max(each_point * total(axes[attention_.score]),
                 static_cast<double>(passes) * total(axes[attention_.score] & ~shared));
    return kScanStartCycles * static_cast<double>(chip_.core.count) + each_point * total(scanned) <=
           kMaxScanShare * attending;
  }

  void limit_scores(const MaskFill& fill) {
    double& limit = attention_.score_limit;
    if (limit == 0 || -fill.value / 2 < limit) limit = -fill.value / 2;
    attention_.mask_is_added |= fill.is_added;
  }

  /// Cores share a row's keys only when there are too few rows to go round.
  void add_partials() {
    const int64_t rows = extent(attention_.query_axis) * extent(attention_.group_axis);
    int64_t batch = 1;
    for (size_t axis = Attention::kNoAxis; axis < kernel_.extents.size(); ++axis) {
      if (axis != attention_.value_axis) batch *= extent(axis);
    }
    batch /= rows;
    if (2 * batch > chip_.core.count || rows > columns()) return;
    const int64_t elements = chip_.core.count * rows * (extent(attention_.value_axis) + 2);
    attention_.partials = add_room({DType::fp32, {elements}});
  }

  /// With many rows, reading the same memory twice costs little beside the arithmetic.
  void add_turning() {
    Expression terms = kernel_.expression;
    const int keys_as_values =
        terms.add(with_terms(part_of(terms, keys()), [&](int /*number*/, Term& term) {
          if (term.kind != Term::Kind::load) return;
          Shape& steps = term.access.address.steps;
          std::swap(steps[Attention::kDepthAxis], steps[attention_.value_axis]);
        }));
    const int64_t rows = extent(attention_.query_axis) * extent(attention_.group_axis);
    if (keys_as_values != values() || rows > kTurnedPasses * columns() ||
        extent(attention_.value_axis) > extent(Attention::kDepthAxis)) {
      return;
    }
    attention_.turn_elements =
        rows * std::min(extent(Attention::kKeyAxis), kTurnedPasses * chip_.core.matrix.rows);
    attention_.turning =
        add_room({terms[values()].dtype,
                  {chip_.core.count, Attention::kTurnSlots, attention_.turn_elements}});
  }

  int add_room(const TensorType& type) {
    const Access room{writer_.add_buffer(chip_bytes(type), false),
                      {0, Shape(kernel_.extents.size())}};
    return kernel_.expression.add(Term::load(room, type.dtype));
  }

  const Trace& trace_;
  const arch::ChipSpec& chip_;
  ScheduleWriter& writer_;
  Attention attention_;
  Kernel kernel_;
};

}  // namespace

Fragment lower_attention(const AttentionMatch& match, std::span<const Fragment> leaves,
                         const TensorType& type, const arch::ChipSpec& chip,
                         ScheduleWriter& writer) {
  return Lowering(match, leaves, chip, writer).run(type);
}

}  // namespace tilery::compiler
