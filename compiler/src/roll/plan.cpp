#include "roll/plan.hpp"

#include <algorithm>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

std::vector<int64_t> offsets_apart(const ir::Node& from, const ir::Node& to) {
  std::vector<int64_t> distances;
  if (const auto* view = std::get_if<ir::View>(&from.primitive)) {
    for (size_t axis = 0; axis < view->index.size(); ++axis) {
      distances.push_back(std::get<ir::View>(to.primitive).index[axis].offset -
                          view->index[axis].offset);
    }
  }
  if (std::ranges::count(distances, 0) == std::ssize(distances)) distances.clear();
  return distances;
}

class LoopPlanner {
 public:
  LoopPlanner(const Graph& graph, const std::vector<int>& kinds, const std::vector<int>& uses,
              const StepRun& run)
      : graph_(graph),
        nodes_(graph.nodes()),
        kinds_(kinds),
        uses_(uses),
        run_(run),
        plan_{run},
        uses_left_(uses.begin() + run.begin, uses.begin() + run.end()) {}

  std::optional<LoopPlan> plan() {
    for (int id = run_.begin; id < run_.begin + run_.period; ++id) {
      if (!is_regular(id)) return std::nullopt;
    }
    for (int id = run_.end(); id < std::ssize(nodes_); ++id) {
      if (is<ir::Concatenate>(nodes_[id])) find_stacks(id);
    }
    for (const int node : plan_.carried)
      uses_left_[node + (run_.count - 1) * run_.period - run_.begin] = 0;
    if (std::ranges::count(uses_left_, 0) < std::ssize(uses_left_)) return std::nullopt;
    return plan_;
  }

 private:
  /// Whether every step differs from the one before at this node as the second does.
  bool is_regular(int first) {
    const ir::Node& node = nodes_[first];
    const std::vector<Value>& seconds = nodes_[first + run_.period].operands;
    const std::vector<int64_t> steps = offset_steps(graph_, run_, first);
    for (int id = first + run_.period; id < run_.end(); id += run_.period) {
      if (offsets_apart(nodes_[id - run_.period], nodes_[id]) != steps) return false;
    }
    for (size_t i = 0; i < seconds.size(); ++i) {
      const Value operand = node.operands[i];
      const bool is_fixed = operand == seconds[i];
      if (is_fixed ? operand.id >= run_.begin : operand.id < run_.begin - run_.period) return false;
      if (!is_fixed && graph_.type(operand) != graph_.type(seconds[i])) return false;
      if (!is_fixed && operand.id < run_.begin) plan_.carried.insert(seconds[i].id);
      for (int id = first; id < run_.end(); id += run_.period) {
        const Value own = nodes_[id].operands[i];
        if (own.id != operand.id + (is_fixed ? 0 : id - first)) return false;
        if (run_.holds(own)) --uses_left_[own.id - run_.begin];
      }
    }
    // A view that moves must take the rows of one tensor.
    return steps.empty() ||
           (node.operands == seconds && node.type.rank() < Graph::kMaxRank &&
            node.type.elements() <= graph_.type(seconds[0]).elements() / run_.count);
  }

  /// The nodes from a part back to one of the steps', if they only move that and serve nothing
  /// else.
  [[nodiscard]] std::vector<int> path_from(Value part) const {
    std::vector<int> path = {part.id};
    for (; !run_.holds(part); path.push_back(part.id)) {
      if (!only_moves(nodes_[part.id]) || uses_[part.id] != 1) return {};
      part = nodes_[part.id].operands[0];
    }
    return path;
  }

  [[nodiscard]] bool follows(const std::vector<int>& path, const std::vector<int>& first,
                             int step) const {
    const auto is_alike = [&](int a, int b) {
      return kinds_[a] == kinds_[b] && offsets_apart(nodes_[a], nodes_[b]).empty();
    };
    return path.size() == first.size() && path.back() == first.back() + step * run_.period &&
           std::equal(path.begin(), path.end() - 1, first.begin(), is_alike);
  }

  void find_stacks(int concatenation) {
    const std::vector<Value>& parts = nodes_[concatenation].operands;
    if (nodes_[concatenation].type.rank() == Graph::kMaxRank) return;
    for (size_t i = 0; i + run_.count <= parts.size(); ++i) {
      const std::vector<int> first = path_from(parts[i]);
      if (first.empty() || first.back() >= run_.begin + run_.period) continue;
      int step = 1;
      while (step < run_.count && follows(path_from(parts[i + step]), first, step)) ++step;
      if (step < run_.count) continue;
      plan_.stacks.push_back({concatenation, i, first.back(), {first.rbegin() + 1, first.rend()}});
      for (int id = first.back(); id < run_.end(); id += run_.period) --uses_left_[id - run_.begin];
      i += run_.count - 1;
    }
  }

  const Graph& graph_;
  const std::vector<ir::Node>& nodes_;
  const std::vector<int>& kinds_;
  const std::vector<int>& uses_;
  const StepRun& run_;
  LoopPlan plan_;
  std::vector<int> uses_left_;  // of the steps' nodes, that the loop does not account for
};

}  // namespace

std::vector<int64_t> offset_steps(const Graph& graph, const StepRun& run, int node) {
  return offsets_apart(graph.nodes()[node], graph.nodes()[node + run.period]);
}

std::optional<LoopPlan> plan_loop(const Graph& graph, const std::vector<int>& kinds,
                                  const std::vector<int>& uses, const StepRun& run) {
  return LoopPlanner(graph, kinds, uses, run).plan();
}

}  // namespace tilery::compiler
