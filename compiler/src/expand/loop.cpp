#include <algorithm>

#include "expand/rewrites.hpp"
#include "graph/copying.hpp"
#include "graph/loops.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// The nodes that `wanted` depends on, in this iteration or through a carried value.
std::vector<bool> needed_nodes(const Graph& body, std::vector<Value> wanted) {
  std::map<int, Value> next;
  for (const auto& [input, value] : body.updates()) next[body.inputs()[input].id] = value;
  std::vector<bool> is_needed(body.nodes().size());
  while (!wanted.empty()) {
    const int id = wanted.back().id;
    wanted.pop_back();
    if (is_needed[id]) continue;
    is_needed[id] = true;
    const std::vector<Value>& operands = body.nodes()[id].operands;
    wanted.insert(wanted.end(), operands.begin(), operands.end());
    if (next.contains(id)) wanted.push_back(next.at(id));
  }
  return is_needed;
}

/// The body's nodes, with the new carried values and what follows from them last. The old values
/// have then been read, and can be replaced where they lie.
std::vector<size_t> updates_last(const Graph& body) {
  const std::vector<ir::Node>& nodes = body.nodes();
  std::vector<bool> is_late(nodes.size());
  for (const auto& [input, value] : body.updates())
    is_late[value.id] = !is<ir::Input>(nodes[value.id]);
  std::vector<size_t> order;
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (std::ranges::any_of(nodes[id].operands, [&](Value each) { return is_late[each.id]; })) {
      is_late[id] = true;
    }
    order.push_back(id);
  }
  std::ranges::stable_partition(order, [&](size_t id) { return !is_late[id]; });
  return order;
}

/// A loop without the results that nothing uses, and without what only they need.
struct PrunedLoop {
  Graph body;
  std::vector<Value> operands;
  std::vector<size_t> results;  ///< the number that each had before
};

PrunedLoop pruned(const ir::Node& node, const std::set<size_t>& used) {
  const auto& loop = std::get<ir::Loop>(node.primitive);
  const Graph& body = *loop.body;
  std::vector<Value> results;
  for (const Graph::Update& update : body.updates()) results.push_back(body.inputs()[update.input]);
  for (const size_t i : stacked_outputs(loop)) results.push_back(body.outputs()[i].value);
  std::vector<Value> wanted;
  wanted.reserve(used.size() + 1);
  for (const size_t result : used) wanted.push_back(results[result]);
  const auto flag = std::ranges::find(body.outputs(), loop.flag, &Graph::Output::name);
  if (flag != body.outputs().end()) wanted.push_back(flag->value);
  const std::vector<bool> is_needed = needed_nodes(body, wanted);

  PrunedLoop kept;
  std::vector<Value> placed(is_needed.size());
  for (const size_t id : updates_last(body)) {
    if (is_needed[id]) placed[id] = append_with(kept.body, body.nodes()[id], placed);
  }
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    if (is_needed[body.inputs()[i].id]) kept.operands.push_back(node.operands[i]);
  }
  size_t result = 0;
  for (const auto& [input, value] : body.updates()) {
    if (const Value old = body.inputs()[input]; is_needed[old.id] && value != old) {
      kept.body.update(placed[old.id], placed[value.id]);
      kept.results.push_back(result);
    }
    ++result;
  }
  for (const size_t i : stacked_outputs(loop)) {
    if (used.contains(result)) {
      kept.body.output(body.outputs()[i].name, placed[body.outputs()[i].value.id]);
      kept.results.push_back(result);
    }
    ++result;
  }
  if (flag != body.outputs().end()) {
    kept.body.set_source(node.source);
    const Value goes_on = kept.body.cast(placed[flag->value.id], DType::boolean);
    kept.body.output(loop.flag, kept.body.cast(goes_on, DType::int32));
  }
  return kept;
}

}  // namespace

std::map<int, std::set<size_t>> used_results(const Graph& graph) {
  const std::vector<bool> is_needed = needed_nodes(graph, results_of(graph));
  std::map<int, std::set<size_t>> used;
  for (size_t id = 0; id < is_needed.size(); ++id) {
    const ir::Node& node = graph.nodes()[id];
    const auto* result = std::get_if<ir::Result>(&node.primitive);
    if (result != nullptr && is_needed[id]) used[node.operands[0].id].insert(result->number);
  }
  return used;
}

std::map<size_t, Value> add_loop(Expansion& expansion, const ir::Node& node,
                                 const std::set<size_t>& used, const arch::ChipSpec& chip) {
  Graph& graph = expansion.graph;
  const auto& loop = std::get<ir::Loop>(node.primitive);
  std::map<size_t, Value> results;
  for (const Graph::Update& update : loop.body->updates()) {
    results.emplace(results.size(), node.operands[update.input]);
  }
  if (loop.limit == 0 || used.empty()) return results;

  PrunedLoop kept = pruned(node, used);
  if (kept.results.empty()) return results;
  Expansion body = expand(kept.body, chip);
  LoopControl control{.limit = loop.limit, .flag = loop.flag, .is_reversed = loop.is_reversed};
  if (loop.is_counted) {
    const Value count = graph.cast(node.operands.back(), DType::int32);
    control.count = map_with(graph, MapOp::sub, map_with(graph, MapOp::max, count, 0), 1);
  }
  const std::vector<Value> made = graph.loop(std::move(body.graph), kept.operands, control);
  for (size_t i = 0; i < made.size(); ++i) results[kept.results[i]] = made[i];
  expansion.stored_in_bodies[graph.nodes()[made[0].id].operands[0].id] = std::move(body.stored);
  return results;
}

}  // namespace tilery::compiler
