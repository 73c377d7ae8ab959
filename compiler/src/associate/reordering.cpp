#include "associate/reordering.hpp"

#include <algorithm>
#include <numeric>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

// Chips do from tens to hundreds of multiply-adds in the time that DRAM takes for one element.
constexpr double kElementCost = 32;

AxisSet axes_in(const Element& element) {
  AxisSet axes = 0;
  for (const AffineIndex& index : element.index) axes |= axes_of(index.steps);
  return axes;
}

double points_along(const Shape& extents, AxisSet axes) {
  double count = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (contains(axes, axis)) count *= static_cast<double>(extents[axis]);
  }
  return count;
}

/// Replaces a summand's source, a contraction, by its operands. The nest gains the axes it sums.
std::vector<Element> open_up(const Graph& graph, Summand& summand) {
  const ir::Node& node = graph.nodes()[summand.source.value.id];
  const auto& equation = std::get<ir::Contract>(node.primitive);
  std::string letters = equation.result;
  std::vector<AffineIndex> indices = summand.source.index;
  for (size_t d = 0; d < equation.lhs.size(); ++d) {
    if (letters.find(equation.lhs[d]) != std::string::npos) continue;
    letters += equation.lhs[d];
    const int64_t extent = summand.extents.emplace_back(graph.type(node.operands[0]).shape[d]);
    indices.push_back({0, Shape(summand.extents.size())});
    indices.back().steps.back() = extent > 1 ? 1 : 0;
  }
  std::vector<Element> factors = {summand.other, {node.operands[0], {}}, {node.operands[1], {}}};
  for (const char letter : equation.lhs) factors[1].index.push_back(indices[letters.find(letter)]);
  for (const char letter : equation.rhs) factors[2].index.push_back(indices[letters.find(letter)]);
  summand.result.steps.resize(summand.extents.size());
  for (Element& factor : factors) {
    for (AffineIndex& index : factor.index) index.steps.resize(summand.extents.size());
  }
  return factors;
}

/// Tensors over some of a nest's axes, which lie in the result's order and then in their own.
class NestWriter {
 public:
  NestWriter(Graph& graph, const Shape& extents, const AffineIndex& result)
      : graph_(graph), extents_(extents), order_(extents.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater(),
                             [&](size_t axis) { return result.steps[axis]; });
  }

  [[nodiscard]] std::string letters(AxisSet axes) const {
    std::string own;
    for (const size_t axis : order_) {
      if (contains(axes, axis)) own += static_cast<char>('a' + axis);
    }
    return own;
  }

  Value view(Value source, const std::vector<AffineIndex>& index, AxisSet axes) {
    Shape shape;
    std::vector<AffineIndex> own;
    own.reserve(index.size());
    for (const AffineIndex& each : index) own.push_back({each.offset, {}});
    for (const size_t axis : order_) {
      if (!contains(axes, axis)) continue;
      shape.push_back(extents_[axis]);
      for (size_t d = 0; d < index.size(); ++d) own[d].steps.push_back(index[d].steps[axis]);
    }
    return graph_.view(source, shape, own);
  }

 private:
  Graph& graph_;
  const Shape& extents_;
  std::vector<size_t> order_;
};

}  // namespace

double contraction_cost(const Graph& graph, Value contraction) {
  const ir::Node& node = graph.nodes()[contraction.id];
  int64_t elements = node.type.elements();
  for (const Value operand : node.operands) elements += graph.type(operand).elements();
  return static_cast<double>(multiply_adds(graph, node)) +
         kElementCost * static_cast<double>(elements);
}

AxisSet Reordering::Chain::kept(size_t count) const {
  AxisSet met = 0;
  AxisSet wanted = axes_of(result.steps);
  for (size_t i = 0; i < factors.size(); ++i) (i < count ? met : wanted) |= axes_in(factors[i]);
  return met & wanted;
}

double Reordering::Chain::cost() const {
  double sum = 0;
  AxisSet left = axes_in(factors[0]);
  for (size_t i = 1; i < factors.size(); left = kept(++i)) {
    const AxisSet right = axes_in(factors[i]);
    sum += points_along(extents, left | right);
    for (const AxisSet axes : {left, right, kept(i + 1)}) {
      sum += kElementCost * points_along(extents, axes);
    }
  }
  return sum;
}

std::optional<Reordering> Reordering::of(const Graph& graph, const std::vector<Use>& uses,
                                         Value outer, Value inner, std::vector<Summand> summands) {
  Reordering order(graph, outer);
  const DType dtype = graph.type(summands[0].other.value).dtype;
  std::ranges::stable_partition(summands,
                                [&](const Summand& each) { return each.source.value == inner; });
  for (Summand& summand : summands) {
    std::vector<Element> factors = {summand.other, summand.source};
    if (summand.source.value == inner) {
      factors = open_up(graph, summand);
    } else if (const ir::Node& made = graph.nodes()[summand.source.value.id];
               made.type.dtype != dtype && is_map(made, MapOp::cast)) {
      factors[1].value = made.operands[0];
    }
    AxisSet once = axes_of(summand.result.steps);
    AxisSet twice = 0;
    for (const Element& factor : factors) {
      if (graph.type(factor.value).dtype != dtype) return std::nullopt;
      twice |= once & axes_in(factor);
      once |= axes_in(factor);
    }
    if (once != twice || summand.extents.size() > Graph::kMaxRank) return std::nullopt;

    Chain chain{summand.extents, summand.result, factors, summand.scale};
    if (factors.size() == 3) {
      Chain swapped = chain;
      std::swap(swapped.factors[1], swapped.factors[2]);
      const auto is_barred = [&](const Chain& each) {
        const Element& a = each.factors[0];
        const Element& b = each.factors[1];
        return (uses[a.value.id].is_static && uses[b.value.id].is_static) ||
               each.kept(2) == (axes_in(a) | axes_in(b));
      };
      chain = std::ranges::min({chain, swapped}, {}, [&](const Chain& each) {
        return std::pair(is_barred(each), each.cost());
      });
      if (is_barred(chain)) return std::nullopt;
    }
    order.chains_.push_back(std::move(chain));
  }
  order.take_scaling(uses);
  return order;
}

// A softmax may divide its result by its total only at the end. That has to stay next to the
// contraction over the keys, for the two to be fused.
void Reordering::take_scaling(const std::vector<Use>& uses) {
  const Use& use = uses[outer_.id];
  if (chains_.size() != 1 || chains_[0].factors.size() != 3 || use.users.size() != 1 || use.is_kept)
    return;
  const Chain& chain = chains_[0];
  const ir::Node& user = graph_->nodes()[use.users[0]];
  if (!is_map(user, MapOp::mul, MapOp::div) || user.operands[0] != outer_) return;
  std::vector<AxisSplit> splits;
  const std::optional<std::vector<AffineIndex>> index =
      unflattened(chain.result, user.type, chain.extents, splits);
  if (!index) return;
  std::optional<Element> by = Element{user.operands[1], *index};
  while (by && (axes_in(*by) & ~chain.kept(2)) != 0) {
    by = source_of(*graph_, *by, chain.extents, splits);
  }
  if (!by) return;
  scaling_ = {std::get<ir::Map>(user.primitive).op, *by};
  root_ = {use.users[0]};
}

double Reordering::cost() const {
  double sum = 0;
  for (const Chain& chain : chains_) sum += chain.cost();
  return sum;
}

Value Reordering::write(Graph& to, std::span<const Value> placed) const {
  to.set_source(graph_->nodes()[outer_.id].source);
  Value sum = write(chains_[0], to, placed);
  for (const Chain& chain : std::span(chains_).subspan(1)) {
    sum = to.map(MapOp::add, {sum, write(chain, to, placed)});
  }
  return sum;
}

Value Reordering::write(const Chain& chain, Graph& to, std::span<const Value> placed) const {
  NestWriter nest(to, chain.extents, chain.result);
  const auto view = [&](const Element& element, AxisSet axes) {
    return nest.view(placed[element.value.id], element.index, axes);
  };
  AxisSet left = axes_in(chain.factors[0]);
  Value value = view(chain.factors[0], left);
  const DType dtype = to.type(value).dtype;
  for (size_t i = 1; i < chain.factors.size(); left = chain.kept(++i)) {
    const AxisSet right = axes_in(chain.factors[i]);
    const AxisSet kept = chain.kept(i + 1);
    if (to.type(value).dtype != dtype) value = to.cast(value, dtype);
    value = to.contract(nest.letters(left) + "," + nest.letters(right) + "->" + nest.letters(kept),
                        value, view(chain.factors[i], right));
    if (i > 1) continue;
    if (scaling_) value = to.map(scaling_->op, {value, view(scaling_->by, kept)});
    if (chain.scale != 1) {
      value = to.map(MapOp::mul, {value, to.constant(chain.scale, TensorType(to.type(value)))});
    }
  }
  return to.reshape(value, graph_->type(outer_).shape);
}

}  // namespace tilery::compiler
