// Large concatenations that are only taken apart again, or copied into another.
#include <algorithm>

#include "expand/rewrites.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "kernel/kernel.hpp"
#include "kernel/uses.hpp"

namespace tilery::compiler {
namespace {

/// A user of concatenation `whole` that reads its parts instead, if it is a view within one of them
/// or a concatenation along the same axis.
std::optional<ir::Node> reading_parts(const Graph& graph, Value whole, ir::Node user) {
  const ir::Node& joined = graph.nodes()[whole.id];
  const int64_t axis = std::get<ir::Concatenate>(joined.primitive).axis;
  if (const auto* outer = std::get_if<ir::Concatenate>(&user.primitive)) {
    if (outer->axis != axis) return std::nullopt;
    const auto place = user.operands.erase(std::ranges::find(user.operands, whole));
    user.operands.insert(place, joined.operands.begin(), joined.operands.end());
    return user;
  }
  auto* view = std::get_if<ir::View>(&user.primitive);
  if (view == nullptr || user.type.elements() == 0) return std::nullopt;
  for (const Value part : joined.operands) {
    const int64_t length = graph.type(part).shape[axis];
    const auto [least, greatest] = reach(view->index[axis], user.type.shape);
    user.operands = {part};
    if (least >= 0 && greatest < length) return user;
    view->index[axis].offset -= length;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Graph> skip_idle_concatenations(const Graph& graph, const arch::ChipSpec& chip) {
  const auto is_large = [&](const ir::Node& node) {
    return is<ir::Concatenate>(node) && chip_bytes(node.type) > large_bytes(chip);
  };
  if (std::ranges::none_of(graph.nodes(), is_large)) return std::nullopt;
  const std::vector<Use> uses = find_uses(graph, {});
  const std::vector<Value> results = results_of(graph);
  std::map<int, ir::Node> changed;
  for (int id = 0; id < std::ssize(uses); ++id) {
    if (!is_large(graph.nodes()[id]) || changed.contains(id) ||
        std::ranges::count(results, Value{id}) > 0)
      continue;
    const std::vector<int>& users = uses[id].users;
    std::map<int, ir::Node> own;
    for (const int user : users) {
      const ir::Node& node = changed.contains(user) ? changed.at(user) : graph.nodes()[user];
      // A second concatenation of the parts would compute them again.
      if (is<ir::Concatenate>(node) && users.size() > 1) break;
      if (std::optional<ir::Node> direct = reading_parts(graph, {id}, node))
        own.emplace(user, *direct);
    }
    if (own.size() < users.size()) continue;
    for (auto& [user, node] : own) changed.insert_or_assign(user, std::move(node));
  }
  if (changed.empty()) return std::nullopt;

  Graph result;
  std::vector<Value> placed;
  for (const ir::Node& node : graph.nodes()) {
    const auto own = changed.find(static_cast<int>(placed.size()));
    placed.push_back(append_with(result, own == changed.end() ? node : own->second, placed));
  }
  give_results(graph, placed, result);
  return result;
}

}  // namespace tilery::compiler
