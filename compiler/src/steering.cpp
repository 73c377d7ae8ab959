#include "tilery/compiler/steering.hpp"

#include <algorithm>

#include "fuse/attention/needed_keys.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// The operands whose values may decide an address or a count.
std::vector<Value> steering_operands(const Graph& graph, const ir::Node& node) {
  std::vector<Value> operands = node.operands;
  if (const auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
    // Floats seldom do, except in a loop that runs until they converge.
    if (loop->flag.empty()) {
      std::erase_if(operands, [&](Value each) { return is_float(graph.type(each).dtype); });
    }
    return operands;
  }
  if (is<ir::Gather, ir::Scatter>(node)) return {operands[1]};
  if (is<ir::RaggedContract>(node)) return {operands.back()};
  const auto* custom = std::get_if<CustomKernel>(&node.primitive);
  const bool compares_positions =
      is_map(node, MapOp::lt, MapOp::le) && !is_float(graph.type(operands[0]).dtype);
  const bool may_read = custom != nullptr && custom->code.find("read") != std::string::npos;
  return compares_positions || may_read || is<ir::Sort>(node) ? operands : std::vector<Value>();
}

bool needs_no_product(const ir::Node& node) {
  const auto* loop = std::get_if<ir::Loop>(&node.primitive);
  if (loop != nullptr) return std::ranges::all_of(loop->body->nodes(), needs_no_product);
  return !is_product(node) && !is<CustomKernel>(node);
}

}  // namespace

std::vector<bool> knowable_nodes(const Graph& graph) {
  std::vector<bool> is_knowable;
  for (const ir::Node& node : graph.nodes()) {
    const auto knowable = [&](Value each) -> bool { return is_knowable[each.id]; };
    is_knowable.push_back(is<ir::Input>(node) ? node.type.elements() <= kMaxGivenElements
                                              : needs_no_product(node) &&
                                                    std::ranges::all_of(node.operands, knowable));
  }
  return is_knowable;
}

std::vector<bool> steering_inputs(const Graph& graph) {
  const std::vector<bool> is_knowable = knowable_nodes(graph);
  std::vector<bool> steers(is_knowable.size());
  for (size_t id = steers.size(); id-- > 0;) {
    const ir::Node& node = graph.nodes()[id];
    for (const Value each : steers[id] ? node.operands : steering_operands(graph, node)) {
      if (is_knowable[each.id]) steers[each.id] = true;
    }
  }
  std::vector<bool> inputs;
  for (const Value input : graph.inputs()) inputs.push_back(steers[input.id]);
  const Graph shares = find_needed_keys(graph).shares;
  for (const Value input : shares.inputs()) {
    inputs[std::stoul(std::get<ir::Input>(shares.nodes()[input.id].primitive).name)] = true;
  }
  return inputs;
}

}  // namespace tilery::compiler
