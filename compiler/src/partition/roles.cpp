#include "partition/roles.hpp"

#include <algorithm>

#include "graph/queries.hpp"

namespace tilery::compiler {

Roles::Roles(const Graph& graph, const std::vector<InputRole>& inputs, const ShardRules& rules)
    : graph_(graph), uses_(find_uses(graph, {})), footprints_(graph), is_result_(uses_.size()) {
  for (const Value result : results_of(graph)) is_result_[result.id] = true;
  auto input = inputs.begin();
  for (int id = 0; id < std::ssize(uses_); ++id) {
    roles_.push_back(is<ir::Input>(node({id})) ? *input++
                     : uses_[id].is_live       ? derived({id}, rules)
                                               : InputRole{});
  }
}

InputRole Roles::derived(Value value, const ShardRules& rules) const {
  const ir::Node& made = node(value);
  InputRole role;
  if (made.operands.empty() || is_product(made) || is<ir::Loop, ir::Result>(made)) return role;
  const auto holds = [&](Value each) { return of(each).is_weights; };
  const auto is_fixed = [&](Value each) { return holds(each) || use(each).is_static; };
  const bool computes = !is<ir::View, ir::Reshape, ir::Map>(made) && !use(value).is_static;
  // Data may pick whole matrices, as an expert's are, but rows that it looks up are data too.
  const bool picks = is<ir::Gather>(made) &&
                     (use(made.operands[1]).is_static || graph_.type(made.operands[0]).rank() > 2);
  role.is_weights = picks ? holds(made.operands[0])
                          : !computes && std::ranges::any_of(made.operands, holds) &&
                                std::ranges::all_of(made.operands, is_fixed);
  role.is_state =
      std::ranges::any_of(made.operands, [&](Value each) { return of(each).is_state; }) &&
      (is<ir::View, ir::Reshape, ir::Map, ir::Concatenate, ir::Scatter>(made));
  for (size_t i = 0; i < made.operands.size(); ++i) {
    const ShardSpec given = of(made.operands[i]).natural;
    const std::optional<ShardSpec> spec =
        given.is_sharded() ? rules.result_spec(value, i, given) : std::nullopt;
    if (spec && (role.natural.is_whole() || spec->axis < role.natural.axis)) role.natural = *spec;
  }
  return role;
}

bool Roles::has_one_user(Value value) const {
  return use(value).users.size() == 1 && !is_result_[value.id];
}

Factor Roles::factor(Value product, size_t side) const {
  const ir::Contract& equation = *equation_of(node(product));
  return {node(product).operands[side], side == 0 ? equation.lhs : equation.rhs};
}

std::optional<size_t> Roles::weights_side(Value product) const {
  const auto rank = [&](size_t side) {
    const Value operand = factor(product, side).value;
    return std::tuple(of(operand).is_weights, use(operand).is_static,
                      graph_.type(operand).elements());
  };
  if (is<ir::RaggedContract>(node(product))) return 1;
  const size_t side = rank(0) > rank(1) ? 0 : 1;
  if (of(factor(product, side).value).is_weights) return side;

  Value source = factor(product, 1).value;
  while (only_moves(node(source)) || is_map(node(source), MapOp::cast)) {
    source = node(source).operands[0];
  }
  const bool has_batch = std::ranges::any_of(equation_of(node(product))->result, [&](char letter) {
    return factor(product, 0).has(letter) && factor(product, 1).has(letter);
  });
  if (has_batch || !is<ir::Input>(node(source))) return std::nullopt;
  return 1;
}

bool Roles::stays_whole(Value product, char letter) const {
  const ir::Contract& letters = *equation_of(node(product));
  if (is<ir::ScaledContract>(node(product))) return letter == letters.lhs.back();
  return is<ir::RaggedContract>(node(product)) &&
         (letter == letters.lhs[0] || letter == letters.rhs[0]);
}

}  // namespace tilery::compiler
