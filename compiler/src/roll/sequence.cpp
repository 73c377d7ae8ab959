#include "roll/sequence.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/key.hpp"
#include "graph/queries.hpp"
#include "graph/spelling.hpp"

namespace tilery::compiler {
namespace {

/// Adds what tells a primitive from others of its sort.
void add_kind(const ir::Node& node, Key& key) {
  const auto add = [&](const auto&... each) { key.add(each...); };
  add(node.primitive.index(), node.type.dtype, node.type.shape);
  if (const auto* view = std::get_if<ir::View>(&node.primitive)) {
    add(view->fill, view->index.size());
    for (const AffineIndex& index : view->index) add(index.offset, index.steps);
  } else if (const auto* map = std::get_if<ir::Map>(&node.primitive)) {
    add(map->op);
  } else if (const auto* constant = std::get_if<ir::Constant>(&node.primitive)) {
    add(constant->value);
  } else if (const auto* input = std::get_if<ir::Input>(&node.primitive)) {
    add(input->is_weight);
  } else if (const auto* result = std::get_if<ir::Result>(&node.primitive)) {
    add(result->number);
  } else if (const auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
    add(loop->limit, loop->is_counted, loop->is_reversed, loop->body->nodes().size());
    for (const ir::Node& inner : loop->body->nodes()) {
      add_kind(inner, key);
      add(inner.operands);
    }
    for (const auto& [name, value] : loop->body->outputs()) add(name == loop->flag, value.id);
    for (const auto& [number, value] : loop->body->updates()) add(-1 - value.id, number);
  } else if (!is<ir::Reshape>(node)) {
    // Spelling is too slow for the commonest, but leaves nothing out.
    add(ir::spell_node({node.primitive, std::vector<Value>(node.operands.size()), node.type}));
  }
}

}  // namespace

std::vector<int> in_layer_order(const Graph& graph) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const std::vector<bool> is_used = used_nodes(graph);
  std::vector<bool> is_computed_with(nodes.size());
  for (size_t id = nodes.size(); id-- > 0;) {
    if (!is_used[id] || (only_moves(nodes[id]) && !is_computed_with[id])) continue;
    for (const Value operand : nodes[id].operands) is_computed_with[operand.id] = true;
  }
  std::vector<int> order;
  std::vector<int> after(nodes.size());  // the node that each follows
  for (int id = 0; id < std::ssize(nodes); ++id) {
    after[id] = id;
    if (!is_used[id] || is<ir::Input>(nodes[id])) continue;
    order.push_back(id);
    if (!only_moves(nodes[id]) || is_computed_with[id]) continue;
    if (const int source = nodes[id].operands[0].id; !is<ir::Input>(nodes[source])) {
      after[id] = after[source];
    }
  }
  std::ranges::stable_sort(order, {}, [&](int id) { return after[id]; });
  return order;
}

Sequence::Sequence(const Graph& graph) : position(graph.nodes().size(), -1) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  items.reserve(nodes.size());
  const auto place = [&](Value value) {
    if (position[value.id] >= 0) return position[value.id];
    items.push_back({value.id});
    return position[value.id] = static_cast<int>(items.size()) - 1;
  };
  std::multimap<int, Value> updated;
  for (const auto& [input, value] : graph.updates())
    updated.emplace(value.id, graph.inputs()[input]);
  for (const int id : in_layer_order(graph)) {
    std::vector<int> operands;
    std::vector<int> updates;
    operands.reserve(nodes[id].operands.size());
    for (const Value operand : nodes[id].operands) operands.push_back(place(operand));
    for (auto [each, end] = updated.equal_range(id); each != end; ++each) {
      updates.push_back(place(each->second));
    }
    const int own = place({id});
    for (const auto* used : {&operands, &updates}) {
      for (const int each : *used) items[each].last_use = own;
    }
    items[own].operands = std::move(operands);
    items[own].updates = std::move(updates);
  }
  for (const auto& [id, input] : updated) {
    if (!is<ir::Input>(nodes[id])) continue;
    const int from = place({id});
    const int to = place(input);
    items[from].updates.push_back(to);
    // An input that takes another's value belongs to no layer.
    if (from != to) items[from].last_use = items[to].last_use = INT32_MAX;
  }
  for (const Graph::Output& output : graph.outputs()) place(output.value);
  for (int64_t i = 0; i < std::ssize(graph.inputs()); ++i) {
    if (const int at = position[graph.inputs()[i].id]; at >= 0) items[at].places.push_back(i);
  }
  for (int64_t i = 0; i < std::ssize(graph.outputs()); ++i) {
    items[position[graph.outputs()[i].value.id]].places.push_back(i);
  }
  std::unordered_map<std::string, int> kinds;
  Key key;
  for (int i = 0; i < std::ssize(items); ++i) {
    const ir::Node& node = nodes[items[i].node];
    key.clear();
    add_kind(node, key);
    items[i].kind = is<CustomKernel>(node) ? i : kinds.try_emplace(key.bytes(), i).first->second;
  }
}

}  // namespace tilery::compiler
