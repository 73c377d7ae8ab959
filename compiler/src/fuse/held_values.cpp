#include "fuse/held_values.hpp"

#include <algorithm>

#include "fuse/factored.hpp"
#include "graph/queries.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {

HeldValues::HeldValues(const Graph& graph, const Composer& composer, ScheduleWriter& writer)
    : graph_(graph),
      composer_(composer),
      writer_(writer),
      values_(graph.nodes().size()),
      unmerged_(graph.nodes().size()) {}

bool HeldValues::is_factored(Value value) const {
  return values_[value.id].shape != graph_.type(value).shape;
}

bool HeldValues::has_factored_operand(int id) const {
  return std::ranges::any_of(graph_.nodes()[id].operands,
                             [&](Value each) { return is_factored(each); });
}

void HeldValues::settle(int id) {
  if (try_merging({id})) return;
  for (const Value each : graph_.nodes()[id].operands) {
    if (is_factored(each))
      unmerged_[id].insert(unmerged_[each.id].begin(), unmerged_[each.id].end());
  }
}

Fragment& HeldValues::in_memory(Value value) {
  Fragment& fragment = values_[value.id];
  if (fragment.is_load()) return fragment;
  std::vector<ReshapeGroup> groups;
  if (is_factored(value)) groups = reshape_groups(fragment.shape, graph_.type(value).shape);
  std::erase_if(groups,
                [&](const ReshapeGroup& group) { return !varies_along(fragment, group.from); });
  fragment = writer_.store(fragment, value.id, groups);
  try_merging(value);
  return fragment;
}

bool HeldValues::try_merging(Value value) {
  if (!is_factored(value)) return true;
  std::optional<Fragment> whole = composer_.reshape(values_[value.id], graph_.type(value).shape);
  if (whole) values_[value.id] = std::move(*whole);
  return whole.has_value();
}

void HeldValues::merge(Value value, int user) {
  if (try_merging(value)) return;
  Fragment& fragment = values_[value.id];
  // A contraction is stored in any case.
  if (!fragment.expression.has(Term::Kind::contract))
    in_vain_.insert(unmerged_[value.id].begin(), unmerged_[value.id].end());
  fragment = reshaped(fragment, graph_.type(value).shape, user);
}

void HeldValues::merge_operands(int user) {
  for (const Value each : graph_.nodes()[user].operands) merge(each, user);
}

Fragment HeldValues::reshaped(Fragment& source, const Shape& shape, int user) {
  if (auto result = composer_.reshape(source, shape)) return *result;
  source = writer_.store(source, user, reshape_groups(source.shape, shape));
  return present(composer_.reshape(source, shape));
}

void HeldValues::regret_reductions(const Fragment& value) {
  for (const int id : value.nodes) {
    if (is<ir::Reduce>(graph_.nodes()[id])) in_vain_.insert(id);
  }
}

}  // namespace tilery::compiler
