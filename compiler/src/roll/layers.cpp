#include "roll/layers.hpp"

#include <algorithm>

#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "roll/sequence.hpp"

namespace tilery::compiler {
namespace {

// The first and the last fuse with what is around them, and the kernels of those between must be
// seen to repeat. Layers of one product may fuse in pairs, and so need more.
constexpr int kKeptLayers = 6;
constexpr int kKeptSmallLayers = 10;
// Of one product's equals, so many are tried as its counterpart in the next layer.
constexpr int kMaxCounterparts = 64;

/// What layers are found by: every one that is worth a loop has some.
bool is_heavy(const ir::Node& node) { return is_product(node) || is<ir::Loop>(node); }

/// False if some module, of the node or within it, already has another counterpart.
bool pair_sources(const ir::Node& node, const ir::Node& next,
                  std::map<std::string, std::string>& next_source) {
  if (is<ir::Input>(node) || only_moves(node)) return true;
  if (next_source.try_emplace(node.source, next.source).first->second != next.source) return false;
  const auto* loop = std::get_if<ir::Loop>(&node.primitive);
  return loop == nullptr ||
         std::ranges::equal(
             loop->body->nodes(), std::get<ir::Loop>(next.primitive).body->nodes(),
             [&](const ir::Node& a, const ir::Node& b) { return pair_sources(a, b, next_source); });
}

struct LayerRun {
  int begin = 0;
  int period = 1;
  int count = 0;

  [[nodiscard]] int end() const { return begin + period * count; }
};

class LayerFinder {
 public:
  LayerFinder(const Graph& graph, const Sequence& sequence)
      : nodes_(graph.nodes()), items_(sequence.items), size_(static_cast<int>(items_.size())) {}

  [[nodiscard]] std::vector<LayerRun> find() const {
    std::map<int, std::vector<int>> products;  // by kind
    for (int i = 0; i < size_; ++i) {
      if (is_heavy(node(i))) products[items_[i].kind].push_back(i);
    }
    std::vector<LayerRun> runs;
    for (int i = 0, free = 0; i < size_; ++i) {
      if (i < free || !is_heavy(node(i))) continue;
      const std::vector<int>& equals = products.at(items_[i].kind);
      auto next = std::ranges::upper_bound(equals, i);
      LayerRun best;
      for (int tried = 0; next != equals.end() && tried < kMaxCounterparts; ++next, ++tried) {
        const int period = *next - i;
        if (*next < best.end() || i + period * (kKeptLayers - 1) >= size_) continue;
        const LayerRun run = run_through(i, period, free);
        if (run.count > kKeptLayers && run.end() > best.end()) best = run;
      }
      if (best.count == 0) continue;
      runs.push_back(best);
      free = best.end();
    }
    return runs;
  }

  /// Nothing if they have no tensors of their own, hand on a value that owes nothing to those, or
  /// come from modules whose names follow no rule.
  [[nodiscard]] std::optional<Layers> describe(const LayerRun& run) const {
    Layers layers{.count = run.count};
    int products = 0;
    for (int i = run.begin; i < run.begin + run.period; ++i) {
      products += is_heavy(node(i)) ? 1 : 0;
      const std::vector<int64_t>& places = items_[i].places;
      for (size_t k = 0; k < places.size(); ++k) {
        layers.families.push_back({k > 0 || !is<ir::Input>(node(i)), places[k],
                                   items_[i + run.period].places[k] - places[k]});
      }
    }
    layers.kept =
        std::min(run.count, (products > 1 ? kKeptLayers : kKeptSmallLayers) + run.count % 2);
    int paired = -1;  // Neighbours mostly come from the same module.
    for (int i = run.begin; i < run.end() - run.period; ++i) {
      if (is<ir::Input>(node(i)) || only_moves(node(i))) continue;
      const bool is_known = paired >= 0 && !is<ir::Loop>(node(i)) &&
                            node(i).source == node(paired).source &&
                            node(i + run.period).source == node(paired + run.period).source;
      if (!is_known && !pair_sources(node(i), node(i + run.period), layers.next_source)) return {};
      paired = i;
    }
    if (layers.families.empty() || has_loose_chain(run)) return std::nullopt;
    return layers;
  }

 private:
  [[nodiscard]] const ir::Node& node(int i) const { return nodes_[items_[i].node]; }

  /// Kernels are tied to a layer by its inputs. Work that goes from layer to layer without them, as
  /// a counter's does, could be fused outside the loop, and then be done only for the kept layers.
  [[nodiscard]] bool has_loose_chain(const LayerRun& run) const {
    std::map<int, int> newest_input;  // of the layers, that each item depends on
    std::map<int, int> chain_start;   // of each item that is over a layer past that input
    for (int i = run.begin; i < run.begin + (kKeptLayers - 1) * run.period; ++i) {
      int newest = is<ir::Input>(node(i)) ? i : -run.period - 1;
      int start = i;
      for (const int operand : items_[i].operands) {
        if (operand < run.begin || node(operand).type.elements() == 0) continue;
        newest = std::max(newest, newest_input.at(operand));
        if (chain_start.contains(operand)) start = std::min(start, chain_start.at(operand));
      }
      newest_input[i] = newest;
      if (i - newest <= run.period || i < run.begin + run.period) continue;
      if (i - start >= run.period) return true;
      chain_start[i] = start;
    }
    return false;
  }

  [[nodiscard]] LayerRun run_through(int anchor, int period, int free) const {
    int begin = anchor;
    int end = anchor;
    while (end + period < size_ && repeats(end, period) &&
           (end - period < begin || is_steady(end - period, period))) {
      ++end;
    }
    if (end - begin < period) return {};
    while (begin > free && repeats(begin - 1, period) && is_steady(begin - 1, period)) --begin;
    return {begin, period, (end - begin) / period + 1};
  }

  /// Whether item `i` has a counterpart one period on, and serves no layer beyond the next.
  [[nodiscard]] bool repeats(int i, int period) const {
    const Sequence::Item& now = items_[i];
    const Sequence::Item& next = items_[i + period];
    const auto moves = [&](int a, int b) {
      return b == a + period && a >= i - period && node(a).type == node(b).type;
    };
    return now.kind == next.kind && now.last_use <= i + period &&
           now.places.size() == next.places.size() &&
           std::ranges::equal(now.updates, next.updates, moves) &&
           std::ranges::equal(now.operands, next.operands,
                              [&](int a, int b) { return a == b || moves(a, b); });
  }

  /// Whether the third of these counterparts follows the second as that follows the first.
  [[nodiscard]] bool is_steady(int i, int period) const {
    if (i + 2 * period >= size_) return false;
    const auto is_even = [&](auto member) {
      const auto& [a, b, c] =
          std::tie(items_[i].*member, items_[i + period].*member, items_[i + 2 * period].*member);
      for (size_t k = 0; k < a.size(); ++k) {
        if (k >= c.size() || b[k] - a[k] != c[k] - b[k]) return false;
      }
      return true;
    };
    return is_even(&Sequence::Item::operands) && is_even(&Sequence::Item::places);
  }

  const std::vector<ir::Node>& nodes_;
  const std::vector<Sequence::Item>& items_;
  const int size_;
};

/// Most graphs have no product that comes so often, and are not looked into.
bool has_many_equal_products(const Graph& graph) {
  std::map<Shape, int> counts;
  return std::ranges::any_of(graph.nodes(), [&](const ir::Node& node) {
    return is_heavy(node) && ++counts[node.type.shape] >= kKeptLayers;
  });
}

bool has_layers(const Graph& graph) {
  if (!has_many_equal_products(graph)) return false;
  const Sequence sequence(graph);
  const LayerFinder finder(graph, sequence);
  return std::ranges::any_of(finder.find(),
                             [&](const LayerRun& run) { return finder.describe(run).has_value(); });
}

}  // namespace

std::string Layers::later(std::string source, int64_t layers) const {
  for (; layers > 0 && next_source.contains(source); --layers) source = next_source.at(source);
  return source;
}

std::optional<Shortened> shorten_layers(const Graph& graph, const std::set<int>& refused,
                                        int64_t at_most) {
  if (!has_many_equal_products(graph)) return std::nullopt;
  return shorten_layers(graph, Sequence(graph), refused, at_most);
}

std::optional<Shortened> shorten_layers(const Graph& graph, const Sequence& sequence,
                                        const std::set<int>& refused, int64_t at_most) {
  const LayerFinder finder(graph, sequence);
  Shortened shortened;
  // For each node that is left out, the kept one that takes its place.
  std::vector<int> stand_ins(graph.nodes().size(), -1);
  const auto is_left_out = [&](int id) { return stand_ins[id] >= 0; };
  for (const LayerRun& run : finder.find()) {
    std::optional<Layers> layers = finder.describe(run);
    if (!layers || refused.contains(run.begin)) continue;
    layers->kept = std::min(layers->kept, at_most);
    const auto gap = static_cast<int>(layers->count - layers->kept) * run.period;
    for (int i = run.end() - gap; i < run.end(); ++i) {
      // Only the last layer's are used by what follows.
      const int kept = std::max(i, run.end() - run.period) - gap;
      stand_ins[sequence.items[i].node] = sequence.items[kept].node;
    }
    shortened.runs.emplace(run.begin, std::move(*layers));
  }
  if (shortened.runs.empty()) return std::nullopt;

  const std::vector<ir::Node>& nodes = graph.nodes();
  std::vector<Value> placed(nodes.size());
  for (const Value input : graph.inputs())
    placed[input.id] = shortened.graph.append(nodes[input.id]);
  const auto place_of = [&](Value value) {
    return placed[is_left_out(value.id) ? stand_ins[value.id] : value.id];
  };
  for (int id = 0; id < std::ssize(nodes); ++id) {
    if (sequence.position[id] < 0 || is_left_out(id) || is<ir::Input>(nodes[id])) continue;
    ir::Node node = nodes[id];
    std::ranges::transform(node.operands, node.operands.begin(), place_of);
    placed[id] = shortened.graph.append(std::move(node));
  }
  for (int64_t i = 0; i < std::ssize(graph.outputs()); ++i) {
    const auto& [name, value] = graph.outputs()[i];
    if (is_left_out(value.id)) continue;
    shortened.graph.output(name, placed[value.id]);
    shortened.outputs.push_back(i);
  }
  for (const auto& [input, value] : graph.updates()) {
    if (is_left_out(value.id)) continue;
    shortened.graph.update(place_of(graph.inputs()[input]), placed[value.id]);
  }
  return shortened;
}

std::optional<Graph> with_outputs_in_layers(const Graph& graph) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const auto is_view = [&](const Graph::Output& output) {
    return only_moves(nodes[output.value.id]);
  };
  if (std::ranges::count_if(graph.outputs(), is_view) < kKeptLayers || !has_layers(graph)) {
    return std::nullopt;
  }
  Graph ordered;
  std::vector<Value> placed(nodes.size());
  for (const Value input : graph.inputs()) placed[input.id] = ordered.append(nodes[input.id]);
  for (const int id : in_layer_order(graph)) placed[id] = append_with(ordered, nodes[id], placed);
  give_results(graph, placed, ordered);
  return ordered;
}

}  // namespace tilery::compiler
