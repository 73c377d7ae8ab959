#include "associate/associate.hpp"

#include <algorithm>
#include <map>

#include "associate/reordering.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

// The costs are rough and the bits change, so the order as written yields only to a clear gain.
constexpr double kMinGain = 1.5;
constexpr double kMinSaving = 1 << 22;
constexpr size_t kMaxBetween = 64;
// Each round moves one pair of brackets in every chain.
constexpr int kMaxRounds = 4;

/// The linear nodes after a contraction, and the contractions that they end in.
struct Consumers {
  std::set<int> between;
  std::map<int, size_t> sides;  ///< by node, the operand that it arrives at
};

class Associator {
 public:
  explicit Associator(const Graph& graph) : graph_(graph), uses_(find_uses(graph, {})) {
    for (const Value result : results_of(graph)) results_.insert(result.id);
  }

  std::optional<Graph> run() {
    for (int id = 0; id < std::ssize(uses_); ++id) {
      const ir::Node& node = graph_.nodes()[id];
      if (!is<ir::Contract>(node) || !uses_[id].is_live || taken_.contains(id)) continue;
      // In fp16 the new intermediate could overflow where the old one did not.
      const DType dtype = graph_.type(node.operands[0]).dtype;
      if (dtype == DType::fp32 || dtype == DType::bf16) consider({id});
    }
    return orders_.empty() ? std::nullopt : std::optional(rewritten());
  }

 private:
  /// Nothing if anything but contractions needs it.
  [[nodiscard]] std::optional<Consumers> consumers_of(Value inner) const {
    Consumers found;
    for (std::vector<int> open = {inner.id}; !open.empty();) {
      const Value value{open.back()};
      open.pop_back();
      if (results_.contains(value.id) || found.between.size() > kMaxBetween ||
          graph_.type(value).elements() == 0) {
        return std::nullopt;
      }
      for (const int id : uses_[value.id].users) {
        const ir::Node& user = graph_.nodes()[id];
        if (is_linear(graph_, user)) {
          if (found.between.insert(id).second) open.push_back(id);
        } else if (!is<ir::Contract>(user) ||
                   !found.sides.emplace(id, user.operands[0] == value ? 0 : 1).second) {
          return std::nullopt;
        }
      }
    }
    return found;
  }

  void consider(Value inner) {
    const std::optional<Consumers> consumers = consumers_of(inner);
    if (!consumers || multiply_adds(graph_, graph_.nodes()[inner.id]) == 0) return;
    double before = uses_[inner.id].is_static ? 0 : contraction_cost(graph_, inner);
    double after = 0;
    std::vector<Reordering> orders;
    for (const auto& [id, side] : consumers->sides) {
      if (taken_.contains(id) || uses_[id].is_static || graph_.type({id}).elements() == 0) return;
      std::optional<std::vector<Summand>> summands =
          find_summands(graph_, {id}, side, consumers->between);
      if (!summands) return;
      std::optional<Reordering> order =
          Reordering::of(graph_, uses_, {id}, inner, std::move(*summands));
      if (!order) return;
      before += contraction_cost(graph_, {id});
      after += order->cost();
      orders.push_back(std::move(*order));
    }
    if (before < kMinGain * after || before - after < kMinSaving) return;
    for (const auto& [id, side] : consumers->sides) taken_.insert(id);
    for (const Reordering& order : orders) orders_.emplace(order.root().id, order);
  }

  /// The nodes that are no longer needed stay, as any dead ones may.
  [[nodiscard]] Graph rewritten() const {
    Graph graph;
    std::vector<Value> placed;
    for (ir::Node node : graph_.nodes()) {
      if (const auto order = orders_.find(static_cast<int>(placed.size()));
          order != orders_.end()) {
        placed.push_back(order->second.write(graph, placed));
        continue;
      }
      for (Value& operand : node.operands) operand = placed[operand.id];
      placed.push_back(graph.append(std::move(node)));
    }
    for (const auto& [name, value] : graph_.outputs()) graph.output(name, placed[value.id]);
    for (const auto& [input, value] : graph_.updates()) {
      graph.update(graph.inputs()[input], placed[value.id]);
    }
    return graph;
  }

  const Graph& graph_;
  std::vector<Use> uses_;
  std::set<int> results_;
  std::set<int> taken_;               // the outer contractions that have a new order
  std::map<int, Reordering> orders_;  // by their roots
};

}  // namespace

std::optional<Graph> reassociate(const Graph& graph) {
  std::optional<Graph> best;
  for (int round = 0; round < kMaxRounds; ++round) {
    std::optional<Graph> next = Associator(best ? *best : graph).run();
    if (!next) break;
    best = std::move(next);
  }
  return best;
}

}  // namespace tilery::compiler
