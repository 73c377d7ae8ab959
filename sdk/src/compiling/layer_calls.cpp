#include "compiling/layer_calls.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "tilery/arch/error.hpp"

namespace tilery::compiling {
namespace {

void move_to_module(ir::Node& node, const std::string& from, const std::string& to) {
  if ((node.source + '.').starts_with(from + '.')) node.source.replace(0, from.size(), to);
  auto* loop = std::get_if<ir::Loop>(&node.primitive);
  if (loop == nullptr) return;
  Graph body;
  for (ir::Node inner : loop->body->nodes()) {
    move_to_module(inner, from, to);
    body.append(std::move(inner));
  }
  for (const auto& [name, value] : loop->body->outputs()) body.output(name, value);
  for (const auto& [input, value] : loop->body->updates()) body.update(body.inputs()[input], value);
  loop->body = std::make_shared<const Graph>(std::move(body));
}

class CallWriter {
 public:
  CallWriter(const Graph& traced, const std::vector<LayerCall>& calls)
      : traced_(traced),
        nodes_(traced.nodes()),
        calls_(calls),
        is_used_(nodes_.size()),
        placed_(nodes_.size()) {
    for (const LayerCall& call : calls) {
      for (const Value result : call.results) makers_[result.id] = &call;
      for (const Value parameter : call.parameters) inner_.insert(parameter.id);
      for (const Value input : traced.inputs()) {
        if (call.tensors.contains(name_of(input.id))) inner_.insert(input.id);
      }
    }
    find_used();
  }

  Graph write() {
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      if (const LayerCall* call = call_at(id)) write(*call);
      if (is_used_[id]) place({id});
    }
    for (const auto& [name, value] : traced_.outputs()) whole_.output(name, place(value));
    for (const auto& [input, value] : updates_of(nullptr))
      whole_.update(place(input), place(value));
    return std::move(whole_);
  }

 private:
  [[nodiscard]] const std::string& name_of(int input) const {
    return std::get<ir::Input>(nodes_[input].primitive).name;
  }

  /// The one whose first result that is.
  [[nodiscard]] const LayerCall* call_at(int id) const {
    const auto maker = makers_.find(id);
    return maker != makers_.end() && maker->second->results[0].id == id ? maker->second : nullptr;
  }

  /// The inputs of a call, or else of none, and their new values.
  [[nodiscard]] std::vector<std::pair<Value, Value>> updates_of(const LayerCall* call) const {
    std::vector<std::pair<Value, Value>> updates;
    for (const auto& [number, value] : traced_.updates()) {
      const Value input = traced_.inputs()[number];
      if (call == nullptr ? !inner_.contains(input.id)
                          : call->tensors.contains(name_of(input.id))) {
        updates.emplace_back(input, value);
      }
    }
    return updates;
  }

  void find_used() {
    for (const Graph::Output& output : traced_.outputs()) is_used_[output.value.id] = true;
    for (const auto& [input, value] : updates_of(nullptr)) {
      is_used_[input.id] = is_used_[value.id] = true;
    }
    for (int id = static_cast<int>(nodes_.size()) - 1; id >= 0; --id) {
      if (const LayerCall* call = call_at(id)) find_body(*call);
      if (!is_used_[id] || makers_.contains(id)) continue;
      if (inner_.contains(id)) throw Error("a layer's value is used other than as its result");
      for (const Value operand : nodes_[id].operands) is_used_[operand.id] = true;
    }
  }

  /// The traced nodes that the call needs copies of. What those use is used in turn.
  void find_body(const LayerCall& call) {
    const LayerCall& like = calls_.at(call.like);
    std::vector<Value> wanted;
    for (size_t i = 0; i < call.results.size(); ++i) {
      if (is_used_[call.results[i].id]) wanted.push_back(like.returned.at(i));
    }
    for (const auto& [input, value] : updates_of(&call))
      wanted.insert(wanted.end(), {input, value});
    std::set<int>& body = bodies_[&call];
    while (!wanted.empty()) {
      const int id = wanted.back().id;
      wanted.pop_back();
      const ir::Node& node = nodes_[id];
      const int parameter = id - like.parameters.at(0).id;
      const bool is_input = std::holds_alternative<ir::Input>(node.primitive);
      if (is_input ? !call.tensors.contains(name_of(id)) : parameter < 0) {
        is_used_[id] = true;
      } else if (!is_input && parameter < std::ssize(like.parameters)) {
        is_used_[call.arguments.at(parameter).id] = true;
      } else if (body.insert(id).second) {
        wanted.insert(wanted.end(), node.operands.begin(), node.operands.end());
      }
    }
  }

  Value place(Value value) {
    std::optional<Value>& placed = placed_[value.id];
    if (placed) return *placed;
    ir::Node node = nodes_[value.id];
    for (Value& operand : node.operands) operand = place(operand);
    return placed.emplace(whole_.append(std::move(node)));
  }

  void write(const LayerCall& call) {
    const LayerCall& like = calls_[call.like];
    std::unordered_map<int, Value> copies;
    const auto copy_of = [&](Value value) {
      if (const auto copy = copies.find(value.id); copy != copies.end()) return copy->second;
      const auto parameter = std::ranges::find(like.parameters, value.id, &Value::id);
      if (parameter == like.parameters.end()) return place(value);
      return place(call.arguments[parameter - like.parameters.begin()]);
    };
    for (const int id : bodies_.at(&call)) {
      ir::Node node = nodes_[id];
      std::ranges::transform(node.operands, node.operands.begin(), copy_of);
      if (auto* input = std::get_if<ir::Input>(&node.primitive)) {
        input->name = call.tensors.at(input->name);
      }
      move_to_module(node, like.module, call.module);
      copies[id] = whole_.append(std::move(node));
    }
    for (size_t i = 0; i < call.results.size(); ++i) {
      if (is_used_[call.results[i].id]) placed_[call.results[i].id] = copy_of(like.returned[i]);
    }
    for (const auto& [input, value] : updates_of(&call)) {
      whole_.update(copy_of(input), copy_of(value));
    }
  }

  const Graph& traced_;
  const std::vector<ir::Node>& nodes_;
  const std::vector<LayerCall>& calls_;
  std::map<int, const LayerCall*> makers_;  // of each result
  std::set<int> inner_;                     // the parameters and inputs that belong to calls
  std::map<const LayerCall*, std::set<int>> bodies_;
  std::vector<bool> is_used_;  // as it is, and not through a copy
  std::vector<std::optional<Value>> placed_;
  Graph whole_;
};

}  // namespace

Graph write_out_calls(const Graph& traced, const std::vector<LayerCall>& calls) {
  return CallWriter(traced, calls).write();
}

}  // namespace tilery::compiling
