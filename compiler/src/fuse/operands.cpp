#include "fuse/operands.hpp"

#include <array>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// `value`, whose axes are `own`, over those of `letters`. It is taken at 0 along any others.
std::optional<Fragment> over_letters(const Fragment& value, const std::string& own,
                                     const std::string& letters, const Shape& extents,
                                     const Composer& composer) {
  ir::View view;
  for (const char letter : own) {
    view.index.push_back({0, Shape(extents.size())});
    if (const size_t axis = letters.find(letter); axis != std::string::npos)
      view.index.back().steps[axis] = 1;
  }
  return composer.view(value, extents, view);
}

/// Returns whether it did.
bool move_scale(Fragment& from, const std::string& from_letters, Fragment& to,
                const std::string& to_letters, const Composer& composer) {
  const auto factors = as_scaled_broadcast(from);
  if (!factors) return false;
  const auto& [plain, scale] = *factors;
  if (distinct_elements(plain) + to.type().elements() >= distinct_elements(from)) return false;
  for (size_t axis = 0; axis < from_letters.size(); ++axis) {
    if (to_letters.find(from_letters[axis]) == std::string::npos &&
        varies_along(scale, std::array{axis})) {
      return false;
    }
  }
  const std::optional<Fragment> by =
      over_letters(scale, from_letters, to_letters, to.shape, composer);
  if (!by) return false;
  std::optional<Fragment> scaled =
      composer.map(MapOp::mul, DType::fp32, std::array<const Fragment*, 2>{&to, &*by});
  if (!scaled) return false;
  to = std::move(*scaled);
  from = plain;
  return true;
}

}  // namespace

bool uses_once(const Graph& graph, const ir::Node& node, Value operand) {
  const int64_t elements = graph.type(operand).elements();
  return is<ir::Contract>(node) && is_float(node.type.dtype) &&
         multiply_adds(graph, node) == elements && node.type.elements() < elements;
}

std::optional<Fragment> sum_on_lanes(const FactoredProduct& product, const Composer& composer) {
  const ir::Contract& equation = product.equation;
  std::string letters = equation.result;
  Shape extents = product.type.shape;
  ir::Reduce sum{.op = ReduceOp::sum};
  for (size_t axis = 0; axis < equation.lhs.size(); ++axis) {
    if (letters.find(equation.lhs[axis]) != std::string::npos) continue;
    sum.axes.push_back(std::ssize(letters));
    letters += equation.lhs[axis];
    extents.push_back(product.lhs.shape[axis]);
  }
  const DType dtype = product.type.dtype;
  const auto spread = [&](const Fragment& operand, const std::string& own) {
    std::optional<Fragment> all = over_letters(operand, own, letters, extents, composer);
    if (!all || all->root().dtype == dtype) return all;
    return composer.map(MapOp::cast, dtype, std::array<const Fragment*, 1>{&*all});
  };
  const std::optional<Fragment> lhs = spread(product.lhs, equation.lhs);
  const std::optional<Fragment> rhs = spread(product.rhs, equation.rhs);
  if (!lhs || !rhs) return std::nullopt;
  const std::optional<Fragment> terms = composer.map(MapOp::mul, dtype, std::array{&*lhs, &*rhs});
  return terms ? composer.reduce(*terms, sum) : std::nullopt;
}

std::optional<std::pair<Fragment, Fragment>> as_scaled_broadcast(const Fragment& value) {
  const Term& root = value.root();
  if (!root.is_map(MapOp::mul) || root.dtype != DType::fp32 || !value.hidden.empty())
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Fragment plain{value.shape, {}, part_of(value.expression, root.arguments[side])};
    const Fragment scale{
        value.shape, {}, part_of(value.expression, root.arguments[1 - side]), value.nodes};
    if (plain.is_trivial() && distinct_elements(scale) < distinct_elements(value) &&
        distinct_elements(plain) < distinct_elements(value)) {
      return std::pair(plain, scale);
    }
  }
  return std::nullopt;
}

std::optional<FactoredProduct> with_scale_moved(FactoredProduct product, const Composer& composer) {
  auto& [equation, lhs, rhs, type] = product;
  const bool moved = move_scale(lhs, equation.lhs, rhs, equation.rhs, composer) ||
                     move_scale(rhs, equation.rhs, lhs, equation.lhs, composer);
  return moved ? std::optional(std::move(product)) : std::nullopt;
}

}  // namespace tilery::compiler
