// Counts needed elements backwards, from the outputs and updates to the inputs.
#include "graph_needs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "graph/loops.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

/// Some elements of a tensor.
struct Footprint {
  int64_t elements = 0;
  /// The first and last position on each axis; empty if they could lie anywhere.
  std::vector<std::pair<int64_t, int64_t>> box;

  [[nodiscard]] bool is_apart_from(const Footprint& other) const {
    for (size_t axis = 0; axis < std::min(box.size(), other.box.size()); ++axis) {
      const auto [first, last] = other.box[axis];
      if (box[axis].second < first || last < box[axis].first) return true;
    }
    return false;
  }
};

/// How many different positions from 0 to `size` the index reaches, at least.
int64_t positions_reached(std::vector<std::pair<int64_t, int64_t>> steps_and_counts, int64_t first,
                          int64_t last, int64_t size) {
  int64_t unit = 0;
  for (const auto& [step, count] : steps_and_counts) unit = std::gcd(unit, step);
  unit = std::max<int64_t>(unit, 1);
  std::ranges::sort(steps_and_counts);
  int64_t reached = 1;
  int64_t span = 1;
  for (const auto& [step, count] : steps_and_counts) {
    const int64_t wider = span + step / unit * (count - 1);
    if (step / unit >= span) {
      reached *= count;
    } else {  // windows overlap
      reached = reached == span ? wider : reached + count - 1;
    }
    span = wider;
  }
  const auto within = [&](int64_t room) { return (std::max<int64_t>(room, 0) + unit - 1) / unit; };
  return std::max<int64_t>(reached - within(-first) - within(last - size + 1), 0);
}

Footprint footprint_of(const ir::View& view, const Shape& shape, const Shape& source) {
  Footprint footprint{.elements = 1};
  std::vector<bool> is_counted(shape.size());  // a diagonal's axis moves along two of the source's
  for (size_t axis = 0; axis < source.size(); ++axis) {
    const AffineIndex& index = view.index[axis];
    auto& [first, last] = footprint.box.emplace_back(index.offset, index.offset);
    std::vector<std::pair<int64_t, int64_t>> steps_and_counts;
    for (size_t j = 0; j < shape.size(); ++j) {
      const int64_t step = index.steps[j];
      if (step == 0 || shape[j] == 1) continue;
      (step < 0 ? first : last) += step * (shape[j] - 1);
      if (!is_counted[j]) steps_and_counts.emplace_back(std::abs(step), shape[j]);
      is_counted[j] = true;
    }
    footprint.elements *= positions_reached(steps_and_counts, first, last, source[axis]);
  }
  return footprint;
}

/// Work on weights alone happens once. Where its results are smaller than the weights behind them,
/// as when it rounds or merges them, a machine need read no more than those.
void spare_prepared_weights(const Graph& graph, std::vector<int64_t>& bytes) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  std::vector<bool> is_static(nodes.size());
  for (const Value input : graph.inputs()) {
    is_static[input.id] = std::get<ir::Input>(nodes[input.id].primitive).is_weight;
  }
  for (const Graph::Update& update : graph.updates()) {
    is_static[graph.inputs()[update.input].id] = false;
  }

  // Weights that meet form a group, which one of them stands for. Constants belong to none.
  std::vector<int> group(nodes.size(), -1);
  const auto group_of = [&](int id) {
    while (group[id] != id) id = group[id] = group[group[id]];
    return id;
  };
  for (int id = 0; id < std::ssize(nodes); ++id) {
    if (is<ir::Input>(nodes[id])) {
      if (is_static[id]) group[id] = id;
      continue;
    }
    const std::vector<Value>& operands = nodes[id].operands;
    is_static[id] = !is<ir::Loop>(nodes[id]) &&
                    std::ranges::all_of(operands, [&](Value x) -> bool { return is_static[x.id]; });
    for (const Value operand : operands) {
      if (!is_static[id] || group[operand.id] < 0) continue;
      if (group[id] < 0) group[id] = group_of(operand.id);
      group[group_of(operand.id)] = group_of(id);
    }
  }

  std::vector<bool> is_result(nodes.size());  // every call reads it, or a view of it
  for (const Value result : results_of(graph)) is_result[result.id] = true;
  std::vector<long double> weights(nodes.size());
  std::vector<long double> results(nodes.size());
  for (auto id = static_cast<int>(nodes.size()); id-- > 0;) {
    const ir::Node& node = nodes[id];
    if ((bytes[id] > 0 || is<ir::Loop>(node)) &&
        (!is_static[id] || (is_result[id] && only_moves(node)))) {
      for (const Value operand : node.operands) is_result[operand.id] = true;
    }
    if (group[id] < 0) continue;
    if (is<ir::Input>(node)) weights[group_of(id)] += bytes[id];
    if (is_result[id] && !only_moves(node)) results[group_of(id)] += bytes[id];
  }
  for (const Value input : graph.inputs()) {
    const int whole = group[input.id] < 0 ? input.id : group_of(input.id);
    if (results[whole] < weights[whole]) {
      bytes[input.id] = static_cast<int64_t>(bytes[input.id] * results[whole] / weights[whole]);
    }
  }
}

class NeedsFinder {
 public:
  explicit NeedsFinder(const Graph& graph)
      : graph_(graph), nodes_(graph.nodes()), states_(nodes_.size()) {}

  GraphNeeds find() {
    for (const Graph::Update& update : graph_.updates()) {
      states_[graph_.inputs()[update.input].id].keeps = graph_.inputs()[update.input].id;
    }
    for (size_t id = 0; id < nodes_.size(); ++id) trace_origin(id);
    for (const Graph::Output& output : graph_.outputs()) need_all(output.value);
    for (const auto& [input, value] : graph_.updates()) write(graph_.inputs()[input], value);
    for (size_t id = nodes_.size(); id-- > 0;) pass_back(id);

    std::vector<int64_t> bytes(nodes_.size());
    for (size_t id = 0; id < nodes_.size(); ++id) {
      const TensorType& type = nodes_[id].type;
      const int64_t moved = states_[id].needed + std::min(states_[id].written, type.elements());
      bytes[id] = moved * dtype_bytes(type.dtype);
    }
    spare_prepared_weights(graph_, bytes);
    for (const Value input : graph_.inputs()) needs_.input_bytes.push_back(bytes[input.id]);
    return needs_;
  }

 private:
  struct State {
    std::vector<Footprint> reads;
    int64_t needed = 0;
    int64_t written = 0;
    int32_t keeps = -1;        ///< an updated input whose elements it may hold unchanged
    bool is_picked = false;    ///< a gather reads it, or what is made of it element by element
    bool is_matrices = false;  ///< that a gather chose
  };

  [[nodiscard]] int64_t elements(Value value) const { return graph_.type(value).elements(); }
  void need(Value value, int64_t count) { states_[value.id].reads.push_back({count, {}}); }
  void need_all(Value value) { need(value, elements(value)); }

  void trace_origin(size_t id) {
    const ir::Node& node = nodes_[id];
    State& state = states_[id];
    if (is<ir::Gather>(node)) {
      const Shape& table = graph_.type(node.operands[0]).shape;
      state.is_matrices = table.size() == 3 && table[1] > 1 && table[2] > 1;
    } else if (is_map(node, MapOp::cast)) {
      state.is_matrices = states_[node.operands[0].id].is_matrices;
    } else if (only_moves(node) || is<ir::Scatter>(node)) {
      state.keeps = states_[node.operands[0].id].keeps;
    } else if (is<ir::Concatenate>(node) || is_map(node, MapOp::select)) {
      for (const Value part : node.operands) {
        state.keeps = std::max(state.keeps, states_[part.id].keeps);
      }
    }
  }

  /// What stays of `input` in its new value is neither read nor written.
  void write(Value input, Value updated) {
    std::vector<Value> pending = {updated};
    std::vector<bool> is_seen(nodes_.size());
    int64_t& written = states_[input.id].written;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (is_seen[value.id]) continue;
      is_seen[value.id] = true;
      const ir::Node& node = nodes_[value.id];
      if (states_[value.id].keeps != input.id) {
        need_all(value);
        written += elements(value);
      } else if (const auto* scatter = std::get_if<ir::Scatter>(&node.primitive)) {
        need_all(node.operands[1]);
        need_all(node.operands[2]);
        written += elements(node.operands[2]);
        if (scatter->op == ScatterOp::add) need(node.operands[0], elements(node.operands[2]));
        pending.push_back(node.operands[0]);
      } else {
        for (const Value part : node.operands) {
          // How much a select changes depends on values.
          if (is<ir::Map>(node) && states_[part.id].keeps != input.id) {
            need_all(part);
          } else {
            pending.push_back(part);
          }
        }
      }
    }
  }

  /// Reads add up only where they cannot overlap.
  static int64_t united(std::vector<Footprint> reads) {
    std::ranges::stable_sort(reads, std::greater(), &Footprint::elements);
    std::vector<const Footprint*> counted;
    int64_t total = 0;
    for (const Footprint& read : reads) {
      if (std::ranges::all_of(counted, [&](auto* other) { return read.is_apart_from(*other); })) {
        counted.push_back(&read);
        total += read.elements;
      }
    }
    return total;
  }

  /// One that may stop need not run at all.
  void pass_through_loop(const ir::Node& node) {
    const auto& loop = std::get<ir::Loop>(node.primitive);
    if (loop.is_counted || loop.limit == 0) return;
    const Graph& body = *loop.body;
    const GraphNeeds inner = find_graph_needs(body);
    needs_.has_spare_work |= inner.has_spare_work;
    for (size_t i = 0; i < body.inputs().size(); ++i) {
      const TensorType& type = body.type(body.inputs()[i]);
      const int64_t each =
          std::min(inner.input_bytes[i] / dtype_bytes(type.dtype), type.elements());
      const bool takes_all = loop.flag.empty() && takes_rows(graph_, node, i);
      need(node.operands[i], takes_all ? each * loop.limit : each);
    }
  }

  void pass_back(size_t id) {
    const ir::Node& node = nodes_[id];
    State& state = states_[id];
    if (is<ir::Loop>(node) && !state.reads.empty()) return pass_through_loop(node);
    const int64_t all = node.type.elements();
    const int64_t needed = state.needed = std::min(united(std::move(state.reads)), all);
    if (needed == 0) return;
    const auto share_of = [&](int64_t count) {
      return needed == all ? count : std::llround(static_cast<long double>(count) * needed / all);
    };
    if (only_moves(node) || is<ir::Map>(node)) {
      for (const Value operand : node.operands) states_[operand.id].is_picked |= state.is_picked;
    }

    if (const auto* view = std::get_if<ir::View>(&node.primitive)) {
      const Value source = node.operands[0];
      Footprint read = footprint_of(*view, node.type.shape, graph_.type(source).shape);
      read.elements = share_of(read.elements);
      states_[source.id].reads.push_back(std::move(read));
    } else if (is<ir::Reshape, ir::Map, ir::Concatenate>(node)) {
      // Of a concatenation, what is needed may lie in the other parts.
      for (const Value part : node.operands) {
        need(part, std::max<int64_t>(needed - (all - elements(part)), 0));
      }
    } else if (is<ir::Gather>(node)) {
      need(node.operands[0], needed);
      need(node.operands[1], share_of(elements(node.operands[1])));
      states_[node.operands[0].id].is_picked = true;
    } else if (is<ir::RaggedContract>(node)) {
      // At most a matrix for each row. A launch takes away those that it did not read.
      const Shape& matrices = graph_.type(node.operands[1]).shape;
      need(node.operands[1], std::min(node.type.shape[0], matrices[0]) * matrices[1] * matrices[2]);
      for (const size_t other : {0, 2}) need_all(node.operands[other]);
    } else if (const auto* scatter = std::get_if<ir::Scatter>(&node.primitive)) {
      const int64_t replaced = scatter->op == ScatterOp::set ? elements(node.operands[2]) : 0;
      need(node.operands[0], std::max<int64_t>(needed - replaced, 0));
      need_all(node.operands[1]);
      need_all(node.operands[2]);
    } else {
      for (const Value operand : node.operands) need_all(operand);
    }

    if (is<ir::Contract>(node)) {
      needs_.has_spare_work |= state.is_picked && needed < all;
      for (const Value side : node.operands) needs_.has_spare_work |= states_[side.id].is_matrices;
    }
  }

  const Graph& graph_;
  const std::vector<ir::Node>& nodes_;
  std::vector<State> states_;
  GraphNeeds needs_;
};

}  // namespace

GraphNeeds find_graph_needs(const Graph& graph) { return NeedsFinder(graph).find(); }

}  // namespace tilery::compiler
