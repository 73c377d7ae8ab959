#include "kernel/uses.hpp"

#include <algorithm>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// What a pipeline's stage receives depends on more than its own operand.
bool is_passed_on(const ir::Node& node) {
  const auto* collective = std::get_if<ir::Collective>(&node.primitive);
  return collective != nullptr &&
         (collective->kind == ir::Collective::receive || collective->kind == ir::Collective::send);
}

}  // namespace

std::vector<Use> find_uses(const Graph& graph, const std::set<int>& forced,
                           const std::map<int, std::vector<Value>>& whole,
                           const std::map<int, std::vector<Value>>& fusing) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  std::vector<Use> uses(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    const auto* input = std::get_if<ir::Input>(&nodes[id].primitive);
    uses[id].is_static = input != nullptr
                             ? input->is_weight
                             : !is<ir::Loop>(nodes[id]) && !is_passed_on(nodes[id]) &&
                                   std::ranges::all_of(nodes[id].operands, [&](Value operand) {
                                     return uses[operand.id].is_static;
                                   });
  }
  for (const Value result : results_of(graph))
    uses[result.id].is_live = uses[result.id].is_kept = true;

  // The node whose kernel computes each node. Users come later, so theirs is known by then.
  std::vector<int> kernel(nodes.size());
  for (auto id = static_cast<int>(nodes.size()) - 1; id >= 0; --id) {
    Use& use = uses[id];
    if (!use.is_live) continue;
    use.is_kept |= forced.contains(id) || whole.contains(id) || fusing.contains(id);
    for (const int user : use.users) {
      use.is_kept |= whole.contains(user) || is_product(nodes[user]) ||
                     is<ir::Gather>(nodes[user]) ||
                     (is<ir::Scatter>(nodes[user]) && use.users.size() > 1) ||
                     kernel[user] != kernel[use.users[0]] || use.is_static != uses[user].is_static;
    }
    const bool ends_kernel =
        use.is_kept ||
        is<ir::Concatenate, CustomKernel, ir::Collective, ir::Scatter, ir::Loop>(nodes[id]);
    kernel[id] = ends_kernel ? id : kernel[use.users[0]];
    const std::vector<Value>& operands = whole.contains(id)    ? whole.at(id)
                                         : fusing.contains(id) ? fusing.at(id)
                                                               : nodes[id].operands;
    for (const Value operand : operands) {
      uses[operand.id].is_live = true;
      uses[operand.id].users.push_back(id);
    }
  }
  return uses;
}

}  // namespace tilery::compiler
