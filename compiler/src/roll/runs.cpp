#include "roll/runs.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>
#include <utility>

#include "graph/queries.hpp"
#include "graph/spelling.hpp"

namespace tilery::compiler {
namespace {

// The code of a longer step would fit no instruction buffer.
constexpr int kMaxPeriod = 512;
// Carrying a value takes about as long as moving so many bytes more.
constexpr int64_t kCarryBytes = 4096;

class RunFinder {
 public:
  RunFinder(const Graph& graph, const std::vector<int>& kinds)
      : nodes_(graph.nodes()), kinds_(kinds), size_(static_cast<int>(kinds.size())) {}

  std::vector<StepRun> find() {
    std::vector<StepRun> runs;
    int free = 0;
    for (int id = 0; id < size_; ++id) {
      if (id < free || !(is_product(nodes_[id]) || is<ir::Reduce>(nodes_[id]))) continue;
      for (int period = 1; period <= kMaxPeriod && id + period * kMinSteps < size_; ++period) {
        if (kinds_[id + period * (kMinSteps - 1)] != kinds_[id] || !repeats(id, period)) continue;
        int begin = id;
        int end = id;
        while (begin > free && repeats(begin - 1, period)) --begin;
        while (end + period < size_ && repeats(end, period)) ++end;
        end += period;
        if ((end - begin) / period <= kMinSteps) continue;
        begin = cheapest_cut(begin, period);
        runs.push_back({begin, period, (end - begin) / period});
        free = end;
        break;
      }
    }
    return runs;
  }

 private:
  [[nodiscard]] bool repeats(int id, int period) const {
    const auto follows = [&](Value now, Value next) {
      return next == now || next.id == now.id + period;
    };
    return kinds_[id] == kinds_[id + period] &&
           std::ranges::equal(nodes_[id].operands, nodes_[id + period].operands, follows);
  }

  [[nodiscard]] int cheapest_cut(int first, int period) const {
    std::pair<int64_t, int> cheapest{std::numeric_limits<int64_t>::max(), first};
    for (int cut = first; cut < first + period; ++cut) {
      cheapest = std::min(cheapest, {carrying_cost(cut, period), cut});
    }
    return cheapest.second;
  }

  /// A value that a product reads, or that several nodes do, would be stored anyway.
  [[nodiscard]] int64_t carrying_cost(int cut, int period) const {
    std::map<int, int> reads;
    for (int id = cut; id < cut + period; ++id) {
      for (size_t i = 0; i < nodes_[id].operands.size(); ++i) {
        const Value operand = nodes_[id].operands[i];
        if (operand == nodes_[id + period].operands[i]) continue;
        const int earlier = operand.id < cut ? operand.id : operand.id - period;
        if (operand.id < cut || reads.contains(earlier))
          reads[earlier] += is_product(nodes_[id]) ? 2 : 1;
      }
    }
    int64_t cost = 0;
    for (const auto& [id, count] : reads) {
      const bool is_stored = count > 1 && !only_moves(nodes_[id]);
      cost += (nodes_[id].type.bytes() + kCarryBytes) * (is_stored ? 2 : 3);
    }
    return cost;
  }

  const std::vector<ir::Node>& nodes_;
  const std::vector<int>& kinds_;
  const int size_;
};

}  // namespace

std::vector<int> node_kinds(const Graph& graph) {
  std::unordered_map<std::string, int> known;
  std::vector<int> kinds;
  for (ir::Node node : graph.nodes()) {
    const auto own = static_cast<int>(kinds.size());
    if (is<ir::Input, ir::Loop, ir::Result, CustomKernel>(node)) {
      kinds.push_back(own);
      continue;
    }
    std::string operands;
    for (Value& operand : node.operands) {
      operands += to_string(graph.type(std::exchange(operand, {})));
    }
    if (auto* view = std::get_if<ir::View>(&node.primitive)) {
      for (AffineIndex& index : view->index) index.offset = 0;
    }
    kinds.push_back(
        known.try_emplace(ir::spell_node(node) + operands + node.source, own).first->second);
  }
  return kinds;
}

std::vector<StepRun> find_runs(const Graph& graph, const std::vector<int>& kinds) {
  return RunFinder(graph, kinds).find();
}

}  // namespace tilery::compiler
