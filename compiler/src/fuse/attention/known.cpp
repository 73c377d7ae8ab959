#include "fuse/attention/known.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/queries.hpp"
#include "kernel/element.hpp"

namespace tilery::compiler {
namespace {

using Elements = std::vector<int64_t>;

constexpr int64_t kMaxElements = int64_t{1} << 22;   // of all the nodes behind one value
constexpr int64_t kLargestKnown = int64_t{1} << 30;  // so that nothing wraps or overflows

/// Calls `visit(index)` in row-major order.
template <class Visit>
void for_each_index(const TensorType& type, Visit visit) {
  Shape index(type.shape.size());
  for (int64_t left = type.elements(); left > 0; --left) {
    visit(index);
    for (size_t d = index.size(); d-- > 0; index[d] = 0) {
      if (++index[d] < type.shape[d]) break;
    }
  }
}

int64_t value_at(const AffineIndex& function, const Shape& index) {
  int64_t value = function.offset;
  for (size_t d = 0; d < index.size(); ++d) value += function.steps[d] * index[d];
  return value;
}

int64_t whole(double value) { return static_cast<int64_t>(std::clamp(value, -0x1p40, 0x1p40)); }

std::optional<int64_t> apply(MapOp op, bool is_bool, int64_t a, int64_t b, int64_t c) {
  switch (op) {
    case MapOp::cast: return is_bool && a != 0 ? 1 : a;
    case MapOp::bit_not: return is_bool ? 1 - a : ~a;
    case MapOp::add: return a + b;
    case MapOp::sub: return a - b;
    case MapOp::mul: return a * b;
    case MapOp::min: return std::min(a, b);
    case MapOp::max: return std::max(a, b);
    case MapOp::bit_and: return a & b;
    case MapOp::bit_or: return a | b;
    case MapOp::eq: return a == b ? 1 : 0;
    case MapOp::ne: return a != b ? 1 : 0;
    case MapOp::lt: return a < b ? 1 : 0;
    case MapOp::le: return a <= b ? 1 : 0;
    case MapOp::select: return a != 0 ? b : c;
    default: return std::nullopt;
  }
}

/// One node's elements from its operands'. Each call returns whether it could.
struct Evaluator {
  const Graph& graph;
  const ir::Node& node;
  const std::map<int, Elements>& known;
  Elements& out;

  [[nodiscard]] const Elements& operand(size_t i) const {
    return known.at(node.operands[std::min(i, node.operands.size() - 1)].id);
  }

  template <class Other>
  bool operator()(const Other& /*other*/) const {
    return false;
  }
  bool operator()(const ir::Constant& constant) const {
    out.assign(node.type.elements(), whole(constant.value));
    return true;
  }
  bool operator()(const ir::Iota& iota) const {
    for_each_index(node.type, [&](const Shape& index) { out.push_back(index[iota.axis]); });
    return true;
  }
  bool operator()(const ir::Reshape& /*reshape*/) const {
    out = operand(0);
    return true;
  }
  bool operator()(const ir::View& view) const {
    const Shape& source = graph.type(node.operands[0]).shape;
    const Elements& elements = operand(0);
    for_each_index(node.type, [&](const Shape& index) {
      int64_t place = 0;
      for (size_t d = 0; d < source.size() && place >= 0; ++d) {
        const int64_t position = value_at(view.index[d], index);
        place = position >= 0 && position < source[d] ? place * source[d] + position : -1;
      }
      out.push_back(place >= 0 ? elements[place] : whole(view.fill));
    });
    return true;
  }
  bool operator()(const ir::Map& map) const {
    const Elements& a = operand(0);
    const Elements& b = operand(1);
    const Elements& c = operand(2);
    for (size_t i = 0; i < a.size(); ++i) {
      const auto result = apply(map.op, node.type.dtype == DType::boolean, a[i], b[i], c[i]);
      if (!result) return false;
      out.push_back(*result);
    }
    return true;
  }
  bool operator()(const ir::Gather& /*gather*/) const {
    const Shape& source = graph.type(node.operands[0]).shape;
    const int64_t row = std::ssize(operand(0)) / source[0];
    for (const int64_t index : operand(1)) {
      if (index < 0 || index >= source[0]) return false;
      const auto first = operand(0).begin() + index * row;
      out.insert(out.end(), first, first + row);
    }
    return true;
  }
  bool operator()(const ir::Concatenate& concatenate) const {
    int64_t rows = 1;
    for (int64_t d = 0; d < concatenate.axis; ++d) rows *= node.type.shape[d];
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < node.operands.size(); ++i) {
        const int64_t length = std::ssize(operand(i)) / rows;
        const auto first = operand(i).begin() + row * length;
        out.insert(out.end(), first, first + length);
      }
    }
    return true;
  }
};

std::optional<Elements> evaluate(const Graph& graph, Value value) {
  std::set<int> needed = {value.id};
  int64_t elements = 0;
  // Operands come earlier, so this backward walk reaches what it adds.
  for (auto each = needed.end(); each != needed.begin();) {
    const ir::Node& node = graph.nodes()[*--each];
    elements += node.type.elements();
    if (elements > kMaxElements) return std::nullopt;
    for (const Value operand : node.operands) needed.insert(operand.id);
  }
  std::map<int, Elements> known;
  for (const int id : needed) {
    const ir::Node& node = graph.nodes()[id];
    Elements& out = known[id];
    if (!std::visit(Evaluator{graph, node, known, out}, node.primitive) ||
        std::ranges::any_of(out, [](int64_t each) { return std::abs(each) > kLargestKnown; })) {
      return std::nullopt;
    }
  }
  return std::move(known[value.id]);
}

std::optional<AffineIndex> fit(const Elements& elements, const TensorType& type) {
  AffineIndex function{elements[0], Shape(type.shape.size())};
  int64_t stride = 1;
  for (size_t d = type.shape.size(); d-- > 0; stride *= type.shape[d]) {
    if (type.shape[d] > 1) function.steps[d] = elements[stride] - elements[0];
  }
  bool fits = true;
  auto next = elements.begin();
  for_each_index(type, [&](const Shape& index) { fits &= *next++ == value_at(function, index); });
  return fits ? std::optional(function) : std::nullopt;
}

bool pads(const Graph& graph, const ir::Node& node) {
  const auto* view = std::get_if<ir::View>(&node.primitive);
  return view != nullptr &&
         !stays_inside(view->index, graph.type(node.operands[0]).shape, node.type.shape);
}

}  // namespace

KnownIntegers::KnownIntegers(const Graph& graph) : graph_(graph) {
  for (const ir::Node& node : graph.nodes()) {
    const DType dtype = node.type.dtype;
    is_computable_.push_back(
        (dtype == DType::boolean || dtype == DType::int32 || dtype == DType::int64) &&
        node.type.elements() > 0 && !is<ir::Input>(node) &&
        std::ranges::all_of(node.operands,
                            [&](Value each) -> bool { return is_computable_[each.id]; }));
    const auto is_hidden = [&](Value each) { return is_indirect(each); };
    is_indirect_.push_back(is_computable_.back() &&
                           (is<ir::Gather, ir::Concatenate>(node) || pads(graph, node) ||
                            std::ranges::any_of(node.operands, is_hidden)));
  }
}

const std::optional<AffineIndex>& KnownIntegers::as_affine(Value value) {
  const auto [answer, is_new] = answers_.try_emplace(value.id);
  if (is_new && is_computable_[value.id]) {
    if (const auto elements = evaluate(graph_, value)) {
      answer->second = fit(*elements, graph_.type(value));
    }
  }
  return answer->second;
}

}  // namespace tilery::compiler
