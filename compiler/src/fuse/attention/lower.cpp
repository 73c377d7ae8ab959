#include "fuse/attention/lower.hpp"

#include <algorithm>
#include <numeric>

#include "fuse/attention/mask.hpp"

namespace tilery::compiler {
namespace {

// A run-time position beyond this could make the mask's own arithmetic wrap, so it bounds nothing.
constexpr int64_t kLargestShift = int64_t{1} << 29;
constexpr int64_t kLargestSpan = int64_t{1} << 27;
constexpr size_t kMaxBounds = 4;

class Lowering {
 public:
  Lowering(const AttentionMatch& match, std::span<const Fragment> leaves,
           const arch::ChipSpec& chip, ScheduleWriter& writer)
      : trace_(match.trace), chip_(chip), writer_(writer), attention_(match.attention) {
    kernel_.extents = trace_.extents;
    kernel_.reduced = only(Attention::kKeyAxis) | only(Attention::kDepthAxis);
    kernel_.nodes = {trace_.product.id};
    // Two leaves can be one load, so the terms may get other numbers.
    const auto place_load = [&](int /*number*/, Term& term) {
      if (term.kind != Term::Kind::load) return;
      const Access& whole = leaves[term.access.buffer].root().access;
      Substitution change(0, kernel_.extents);
      change.old_axes = trace_.leaves[term.access.buffer].index;
      term.access = {whole.buffer, change.apply(whole.address)};
    };
    const std::vector<int> placed = kernel_.expression.add_changed(trace_.expression, place_load);
    for (int* term : {&attention_.product, &attention_.score, &attention_.values}) {
      *term = placed[*term];
    }
  }

  Fragment run(const TensorType& type) {
    const Mask mask = read_mask(kernel_.expression, attention_.score, kernel_.extents);
    choose_rows(mask);
    add_bounds(mask);
    add_partials();
    kernel_.expression.add(
        {Term::Kind::contract, DType::fp32, {attention_.score, attention_.values}});
    kernel_.output.address = flattened(trace_.root.index, type.shape, kernel_.extents.size());
    kernel_.attention = std::make_shared<const Attention>(std::move(attention_));
    return writer_.store(std::move(kernel_), type, trace_.product.id);
  }

 private:
  [[nodiscard]] int64_t extent(size_t axis) const { return kernel_.extents[axis]; }

  /// Of the axes that share their keys and values, the queries are what the mask slides along.
  void choose_rows(const Mask& mask) {
    const Expression& expression = kernel_.expression;
    const AxisSet taken = expression[expression[attention_.product].arguments[0]].access.axes() |
                          expression[attention_.values].access.axes() | only(attention_.value_axis);
    const std::vector<AxisSet> axes = expression.axes(0);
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
        if (condition.term >= 0) return false;
        const KeyBound bound = bound_of(condition);
        const int64_t key = bound.slope * query + bound.offset;
        last = bound.is_upper ? std::min(last, key) : last;
        first = bound.is_upper ? first : std::max(first, key);
      }
      if (first > last) return false;
    }
    return true;
  }

  void add_bounds(Mask mask) {
    mask.is_complete &= std::erase_if(mask.conditions, [&](const MaskCondition& condition) {
                          const AxisSet own =
                              only(Attention::kKeyAxis) | only(attention_.query_axis);
                          return (axes_of(condition.index.steps) & ~own) != 0;
                        }) == 0;
    // One run-time bound can see for itself whether it leaves a key.
    const bool checks_itself = mask.conditions.size() == 1 && mask.conditions[0].term >= 0 &&
                               bound_of(mask.conditions[0]).is_upper;
    const bool has_keys = mask.is_complete && (checks_itself || leaves_keys(mask.conditions));
    for (const MaskCondition& condition : mask.conditions) {
      if ((condition.is_finite() && !has_keys) || attention_.bounds.size() == kMaxBounds) continue;
      KeyBound bound = bound_of(condition);
      if (condition.term >= 0 && !add_shift(condition, bound)) continue;
      attention_.bounds.push_back(bound);
      if (condition.is_finite()) limit_scores(condition.fill);
    }
  }

  void limit_scores(const MaskFill& fill) {
    double& limit = attention_.score_limit;
    if (limit == 0 || -fill.value / 2 < limit) limit = -fill.value / 2;
    attention_.mask_is_added |= fill.is_added;
  }

  /// Adds the kernel that stores the greatest shift of any row.
  bool add_shift(const MaskCondition& condition, KeyBound& bound) {
    const size_t query_axis = attention_.query_axis;
    Fragment shift{kernel_.extents, {}, part_of(kernel_.expression, condition.term)};
    Expression& expression = shift.expression;
    const int term = expression.root();
    const DType dtype = expression[term].dtype;
    AxisSet axes = expression.axes(0)[term];
    // Positions that are loaded for each query most likely rise with it.
    const int64_t slope = bound.slope;
    if (slope == 0 && contains(axes, query_axis)) bound.slope = 1;
    bound.span = extent(Attention::kKeyAxis) + std::abs(bound.offset) +
                 std::abs(bound.slope) * extent(query_axis);
    if (bound.span > kLargestSpan) return false;

    const auto number = [&](int64_t value) {
      return expression.add(Term::constant(static_cast<double>(value), dtype));
    };
    const auto map = [&](MapOp op, int a, int b) {
      return expression.add(Term::map(op, op == MapOp::le ? DType::boolean : dtype, {a, b}));
    };
    const auto row = [&](int64_t offset, int64_t step) {
      Term index{.kind = Term::Kind::index, .dtype = dtype};
      index.access.address = {offset, Shape(kernel_.extents.size())};
      index.access.address.steps[query_axis] = step;
      axes |= step != 0 ? only(query_axis) : 0;
      return expression.add(index);
    };
    const auto unless = [&](int holds, int value) {
      return expression.add(Term::map(MapOp::select, dtype, {holds, value, number(kLargestShift)}));
    };
    int value = map(MapOp::min, term, number(kLargestShift));
    value = map(MapOp::max, value, number(-kLargestShift));
    if (condition.sign < 0) value = map(MapOp::sub, number(0), value);
    value = unless(map(MapOp::le, number(1 - kLargestShift), value), value);
    if (condition.is_finite()) {
      value = unless(map(MapOp::le, row(-bound.offset, -slope), value), value);
    }
    if (slope != bound.slope) value = map(MapOp::add, value, row(0, bound.is_upper ? -1 : 1));
    value = map(MapOp::min, value, number(bound.span));
    value = map(MapOp::max, value, number(-bound.span));
    map(MapOp::add, value, number(KeyBound::kTag + bound.span));

    ir::Reduce greatest{ReduceOp::max, Shape(shift.shape.size())};
    std::iota(greatest.axes.begin(), greatest.axes.end(), 0);
    for (size_t axis = 0; axis < shift.shape.size(); ++axis) {
      if (!contains(axes, axis)) shift.shape[axis] = 1;
    }
    const std::optional<Fragment> reduced = Composer(chip_).reduce(shift, greatest);
    if (!reduced) return false;
    bound.shift = add_load(writer_.store(*reduced, trace_.product.id).root().access.buffer, dtype);
    return true;
  }

  /// Cores share a row's keys only when there are too few rows to go round.
  void add_partials() {
    const int64_t rows = extent(attention_.query_axis) * extent(attention_.group_axis);
    int64_t batch = 1;
    for (size_t axis = Attention::kNoAxis; axis < kernel_.extents.size(); ++axis) {
      if (axis != attention_.value_axis) batch *= extent(axis);
    }
    batch /= rows;
    const int64_t columns = chip_.core.matrix.count * chip_.core.matrix.columns;
    if (2 * batch > chip_.core.count || rows > columns) return;
    const int64_t elements = chip_.core.count * rows * (extent(attention_.value_axis) + 2);
    attention_.partials = add_load(writer_.add_buffer(4 * elements, false), DType::fp32);
  }

  int add_load(int buffer, DType dtype) {
    return kernel_.expression.add(Term::load({buffer, {0, Shape(kernel_.extents.size())}}, dtype));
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
