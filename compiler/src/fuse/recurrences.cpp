// Follows what each row of each tensor is, in terms of the rows that the scan began with.
#include "fuse/recurrences.hpp"

#include <algorithm>
#include <cmath>

#include "graph/queries.hpp"
#include "kernel/access.hpp"

namespace tilery::compiler {
namespace {

constexpr int64_t kMinRecurrenceSteps = 4;
constexpr int64_t kMaxRecurrenceSteps = int64_t{1} << 20;
// A step is an instruction, which the sequencer takes about this long to read.
constexpr double kCyclesPerStep = 40;
// Each level of a parallel scan is several kernels, and all of them move this much for an element.
constexpr double kCyclesPerLevel = 3000;
constexpr double kTreeBytesPerElement = 50;

/// What a row holds, of the steps from `begin` up to `end`.
struct Span {
  enum Kind : uint8_t {
    unknown,
    zero,
    product,  ///< of the rows of `factors`; one row alone may be an addend too
    state,    ///< after those steps
    carried,  ///< the state after the steps before `middle`, times the factors from there on
  };

  Kind kind = unknown;
  int factors = -1;
  int addends = -1;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t middle = 0;

  /// The addends, if it is a state of a recurrence with these factors; otherwise -1.
  [[nodiscard]] int addends_with(int wanted) const {
    if (kind == product && end == begin + 1) return factors;
    return kind == state && factors == wanted ? addends : -1;
  }
};

Span times(Span early, Span late) {
  if (late.end == early.begin) std::swap(early, late);
  if (late.kind != Span::product || early.end != late.begin) return {};
  if (early.kind == Span::product && early.factors == late.factors)
    return {Span::product, late.factors, -1, early.begin, late.end};
  const int addends = early.addends_with(late.factors);
  if (addends < 0) return {};
  return {Span::carried, late.factors, addends, early.begin, late.end, late.begin};
}

Span plus(Span early, Span late) {
  if (early.kind == Span::zero || late.kind == Span::zero)
    return early.kind == Span::zero ? late : early;
  if (late.kind == Span::carried) std::swap(early, late);
  if (early.kind != Span::carried || late.addends_with(early.factors) != early.addends ||
      late.begin != early.middle || late.end != early.end) {
    return {};
  }
  return {Span::state, early.factors, early.addends, early.begin, early.end};
}

/// A tensor's elements in row-major order, `width` to each span.
struct Rows {
  int64_t width = 0;
  std::vector<Span> spans;
};

class RecurrenceFinder {
 public:
  explicit RecurrenceFinder(const Graph& graph) : graph_(graph) {}

  std::map<int, Recurrence> find() {
    const std::set<int> halved = halved_nodes();
    std::map<int, Recurrence> found;
    for (int id = halved.empty() ? size() : *halved.begin(); id < size(); ++id) {
      const ir::Node& node = graph_.nodes()[id];
      Rows rows = rows_of(node);
      if (const std::optional<Recurrence> whole = as_recurrence(rows)) {
        found.emplace(id, *whole);
      } else if (std::ranges::any_of(rows.spans,
                                     [](Span each) { return each.kind > Span::zero; })) {
        rows_.emplace(id, std::move(rows));
      } else if (halved.contains(id)) {
        Rows& own = rows_[id] = {node.type.elements() / node.type.shape[0]};
        for (int64_t t = 0; t < node.type.shape[0]; ++t)
          own.spans.push_back({Span::product, id, -1, t, t + 1});
      }
    }
    return found;
  }

 private:
  [[nodiscard]] int size() const { return static_cast<int>(graph_.nodes().size()); }

  /// Those of which every other row is taken, as a parallel scan begins by doing.
  [[nodiscard]] std::set<int> halved_nodes() const {
    std::set<int> halved;
    for (const ir::Node& node : graph_.nodes()) {
      const auto* view = std::get_if<ir::View>(&node.primitive);
      if (view == nullptr || view->index.empty() || view->index[0].steps.empty() ||
          view->index[0].steps[0] != 2) {
        continue;
      }
      const TensorType& source = graph_.type(node.operands[0]);
      if (source.dtype == DType::fp32 && source.elements() > 0 &&
          source.shape[0] >= kMinRecurrenceSteps && source.shape[0] <= kMaxRecurrenceSteps) {
        halved.insert(node.operands[0].id);
      }
    }
    return halved;
  }

  [[nodiscard]] std::optional<Recurrence> as_recurrence(const Rows& rows) const {
    if (rows.spans.empty() || rows.spans.back().kind != Span::state) return std::nullopt;
    const Recurrence whole{{rows.spans.back().factors}, {rows.spans.back().addends}};
    const TensorType& type = graph_.type(whole.addends);
    if (graph_.type(whole.factors) != type || type.shape[0] != std::ssize(rows.spans))
      return std::nullopt;
    for (int64_t t = 0; t < type.shape[0]; ++t) {
      const Span& span = rows.spans[t];
      if (span.begin != 0 || span.end != t + 1 ||
          span.addends_with(whole.factors.id) != whole.addends.id) {
        return std::nullopt;
      }
    }
    return whole;
  }

  /// None if nothing is known of them.
  [[nodiscard]] Rows rows_of(const ir::Node& node) const {
    const auto is_known = [&](Value each) { return rows_.contains(each.id); };
    const auto known = std::ranges::find_if(node.operands, is_known);
    if (known == node.operands.end()) return {};
    const int64_t width = rows_.at(known->id).width;
    if (node.type.elements() % width != 0 || node.type.elements() / width > 2 * kMaxRecurrenceSteps)
      return {};
    if (is<ir::Reshape>(node)) return rows_.at(known->id);
    if (is<ir::View>(node)) return {width, viewed(node, width)};
    if (is<ir::Concatenate>(node)) return {width, concatenated(node, width)};
    if (!is_map(node, MapOp::mul, MapOp::add)) return {};
    Rows result{width, spans_of(node.operands[0], width)};
    std::ranges::transform(result.spans, spans_of(node.operands[1], width), result.spans.begin(),
                           is_map(node, MapOp::mul) ? times : plus);
    return result;
  }

  [[nodiscard]] std::vector<Span> spans_of(Value value, int64_t width) const {
    const auto known = rows_.find(value.id);
    if (known != rows_.end() && known->second.width == width) return known->second.spans;
    return std::vector<Span>(graph_.type(value).elements() / width,
                             {constant_of(graph_, value) == 0.0 ? Span::zero : Span::unknown});
  }

  [[nodiscard]] std::vector<Span> concatenated(const ir::Node& node, int64_t width) const {
    const auto axis = std::get<ir::Concatenate>(node.primitive).axis;
    const Shape& shape = node.type.shape;
    const int64_t turns = TensorType{DType::fp32, {shape.begin(), shape.begin() + axis}}.elements();
    std::vector<std::vector<Span>> parts;
    for (const Value each : node.operands) {
      if (turns == 0 || graph_.type(each).elements() / turns % width != 0) return {};
      parts.push_back(spans_of(each, width));
    }
    std::vector<Span> spans;
    for (int64_t turn = 0; turn < turns; ++turn) {
      for (const std::vector<Span>& part : parts) {
        const int64_t count = std::ssize(part) / turns;
        spans.insert(spans.end(), part.begin() + turn * count, part.begin() + (turn + 1) * count);
      }
    }
    return spans;
  }

  /// If the view keeps each row whole and in order.
  [[nodiscard]] std::vector<Span> viewed(const ir::Node& node, int64_t width) const {
    const auto& view = std::get<ir::View>(node.primitive);
    const Shape& from = graph_.type(node.operands[0]).shape;
    const Shape& to = node.type.shape;
    // The leading axes, which tell the rows apart.
    size_t old_axes = from.size();
    size_t new_axes = to.size();
    for (int64_t within = 1; within != width; within *= from[old_axes]) {
      while (old_axes > 0 && from[old_axes - 1] == 1) --old_axes;
      while (new_axes > 0 && to[new_axes - 1] == 1) --new_axes;
      if (old_axes == 0 || new_axes == 0) return {};
      --old_axes;
      --new_axes;
      if (from[old_axes] != to[new_axes]) return {};
      const AffineIndex& index = view.index[old_axes];
      if (index.offset != 0 || index.steps[new_axes] != 1 ||
          moving_axes(index, to) != only(new_axes))
        return {};
    }
    for (size_t d = 0; d < from.size(); ++d) {
      const bool is_within = d >= old_axes;
      if (is_within ? from[d] == 1 && reach(view.index[d], to) != std::pair<int64_t, int64_t>(0, 0)
                    : moving_axes(view.index[d], to) >> new_axes != 0) {
        return {};
      }
    }

    const std::vector<Span>& source = rows_.at(node.operands[0].id).spans;
    std::vector<Span> spans;
    for (int64_t row = 0; row < node.type.elements() / width; ++row) {
      int64_t old_row = 0;
      bool is_inside = true;
      for (size_t d = 0; is_inside && d < old_axes; ++d) {
        int64_t position = view.index[d].offset;
        int64_t rest = row;
        for (size_t axis = new_axes; axis-- > 0; rest /= to[axis])
          position += view.index[d].steps[axis] * (rest % to[axis]);
        is_inside = position >= 0 && position < from[d];
        old_row = old_row * from[d] + position;
      }
      spans.push_back(is_inside ? source[old_row]
                                : Span{view.fill == 0 ? Span::zero : Span::unknown});
    }
    return spans;
  }

  static AxisSet moving_axes(const AffineIndex& index, const Shape& shape) {
    AxisSet axes = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      axes |= index.steps[axis] != 0 && shape[axis] > 1 ? only(axis) : 0;
    return axes;
  }

  const Graph& graph_;
  std::map<int, Rows> rows_;
};

bool is_quicker_in_order(const TensorType& type, const arch::ChipSpec& chip) {
  const double steps = static_cast<double>(type.shape[0]);
  return kCyclesPerStep * steps < kCyclesPerLevel * std::log2(steps) +
                                      kTreeBytesPerElement * static_cast<double>(type.elements()) *
                                          chip.clock / chip.memory_bandwidth();
}

}  // namespace

std::map<int, Recurrence> find_recurrences(const Graph& graph, const arch::ChipSpec& chip,
                                           const std::set<int>& forced) {
  std::map<int, Recurrence> found = RecurrenceFinder(graph).find();
  std::erase_if(found, [&](const auto& each) {
    return forced.contains(each.first) ||
           !is_quicker_in_order(graph.type(each.second.addends), chip);
  });
  return found;
}

std::map<int, std::vector<Value>> operands_of(const std::map<int, Recurrence>& recurrences) {
  std::map<int, std::vector<Value>> operands;
  for (const auto& [id, each] : recurrences) operands[id] = {each.factors, each.addends};
  return operands;
}

}  // namespace tilery::compiler
