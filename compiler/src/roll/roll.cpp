#include "tilery/compiler/roll.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "fuse/attention/find.hpp"
#include "graph/copying.hpp"
#include "graph/loops.hpp"
#include "graph/queries.hpp"
#include "kernel/uses.hpp"
#include "roll/assignments.hpp"
#include "roll/layers.hpp"
#include "roll/plan.hpp"
#include "roll/trial.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {
namespace {

/// The first step as a graph of its own.
class Step {
 public:
  Step(const Graph& graph, const LoopPlan& plan) : graph_(graph), run_(plan.run) {
    for (int id = run_.begin; id < run_.begin + run_.period; ++id) {
      if (offset_steps(graph, run_, id).empty()) {
        copy(id);
      } else {
        input_for({id});
      }
    }
    for (const int node : plan.carried)
      body.update(placed_.at(node - run_.period), placed_.at(node));
    for (const LoopPlan::Stack& stack : plan.stacks) {
      Value row = placed_.at(stack.node);
      for (const int move : stack.moves) {
        ir::Node node = graph.nodes()[move];
        node.operands = {row};
        row = body.append(std::move(node));
      }
      body.output("rows " + std::to_string(body.outputs().size()), row);
    }
  }

  Graph body;
  std::vector<Value> inputs;  ///< what each stands for: an earlier node, or a view that moves

 private:
  Value input_for(Value value) {
    if (!placed_.contains(value.id)) {
      placed_[value.id] = body.input(std::to_string(inputs.size()), graph_.type(value));
      inputs.push_back(value);
    }
    return placed_.at(value.id);
  }

  void copy(int id) {
    ir::Node node = graph_.nodes()[id];
    for (Value& operand : node.operands) operand = input_for(operand);
    placed_[id] = body.append(std::move(node));
  }

  const Graph& graph_;
  const StepRun& run_;
  std::map<int, Value> placed_;
};

/// Whether a node from before the steps is both the first value of what they carry and read by all.
bool mixes_carried_and_fixed(const Graph& graph, const LoopPlan& plan) {
  const StepRun& run = plan.run;
  for (int id = run.begin + run.period; id < run.begin + 2 * run.period; ++id) {
    for (const Value operand : graph.nodes()[id].operands) {
      if (operand.id < run.begin && plan.carried.contains(operand.id + run.period)) return true;
    }
  }
  return false;
}

class Roller {
 public:
  explicit Roller(const Graph& graph)
      : graph_(graph), uses_(find_uses(graph, {})), placed_(graph.nodes().size()) {
    const std::vector<int> kinds = node_kinds(graph);
    std::vector<int> uses(kinds.size());
    for (const ir::Node& node : graph.nodes()) {
      for (const Value operand : node.operands) ++uses[operand.id];
    }
    for (const Value result : results_of(graph)) ++uses[result.id];
    for (const StepRun& run : find_runs(graph, kinds)) {
      // A step at either end may give more than the others, and then stays outside.
      for (const auto& [first, last] : {std::pair(0, 0), {0, 1}, {1, 1}}) {
        const StepRun inner{run.begin + first * run.period, run.period, run.count - first - last};
        if (accept(plan_loop(graph, kinds, uses, inner))) break;
      }
    }
  }

  std::optional<Rolled> roll() {
    if (plans_.empty()) return std::nullopt;
    for (int id = 0; id < std::ssize(placed_); ++id) {
      const ir::Node& node = graph_.nodes()[id];
      const auto is_gone = [&](Value operand) { return placed_[operand.id] == Value{}; };
      if (const auto plan = plans_.find(id); plan != plans_.end()) {
        add_loop(plan->second);
        id = plan->second.run.end() - 1;
      } else if (stacks_.contains(id)) {
        placed_[id] = add_concatenation(node, stacks_.at(id));
      } else if (std::ranges::none_of(node.operands, is_gone)) {  // or else it moved a part
        placed_[id] = append_with(rolled_, node, placed_);
      }
    }
    give_results(graph_, placed_, rolled_);
    return Rolled{std::move(rolled_), std::move(trials_)};
  }

 private:
  using Stacks = std::map<size_t, Value>;  // by the first part that each stands for

  bool accept(std::optional<LoopPlan> plan) {
    if (!plan || mixes_carried_and_fixed(graph_, *plan)) return false;
    const auto stacked = stacks_.lower_bound(plan->run.begin);
    if (stacked != stacks_.end() && stacked->first < plan->run.end()) return false;
    // In a loop, attention could not see what its mask is made of.
    const Step step(graph_, *plan);
    if (!match_attention(step.body, [](DType /*dtype*/) { return true; }).empty()) return false;
    for (const LoopPlan::Stack& stack : plan->stacks) stacks_.try_emplace(stack.concatenation);
    plans_.emplace(plan->run.begin, *plan);
    return true;
  }

  /// What a view of the first step is in every step.
  Value rows_of(Value value, const StepRun& run) {
    const ir::Node& node = graph_.nodes()[value.id];
    ir::View view = std::get<ir::View>(node.primitive);
    const std::vector<int64_t> steps = offset_steps(graph_, run, value.id);
    for (size_t axis = 0; axis < steps.size(); ++axis) {
      view.index[axis].steps.insert(view.index[axis].steps.begin(), steps[axis]);
    }
    Shape shape = node.type.shape;
    shape.insert(shape.begin(), run.count);
    return rolled_.view(placed_[node.operands[0].id], shape, view.index, view.fill);
  }

  void add_loop(const LoopPlan& plan) {
    const StepRun& run = plan.run;
    Step step(graph_, plan);
    rolled_.set_source(graph_.nodes()[run.begin].source);
    std::vector<Value> operands;
    operands.reserve(step.inputs.size());
    for (const Value input : step.inputs) {
      operands.push_back(run.holds(input) ? rows_of(input, run) : placed_[input.id]);
    }
    add_trial(step, run);
    const std::vector<Value> results = rolled_.loop(std::move(step.body), operands, {run.count});
    auto result = results.begin();
    for (const int node : plan.carried) placed_[node + (run.count - 1) * run.period] = *result++;
    for (const LoopPlan::Stack& stack : plan.stacks) {
      stacks_.at(stack.concatenation)[stack.first_part] = *result++;
    }
  }

  void add_trial(const Step& step, const StepRun& run) {
    if (!tried_.insert(graph_id(step.body)).second) return;
    std::vector<TrialOperand> operands;
    operands.reserve(step.inputs.size());
    for (const Value input : step.inputs) {
      const bool is_weight =
          uses_[input.id].is_static && !carrying_update(step.body, operands.size());
      operands.push_back({run.holds(input), is_weight});
    }
    trials_.push_back(make_trial(step.body, operands));
  }

  Value add_concatenation(const ir::Node& node, const Stacks& stacks) {
    const int64_t axis = std::get<ir::Concatenate>(node.primitive).axis;
    rolled_.set_source(node.source);
    std::vector<Value> parts;
    for (size_t i = 0; i < node.operands.size();) {
      if (!stacks.contains(i)) {
        parts.push_back(placed_[node.operands[i++].id]);
        continue;
      }
      const int64_t count = rolled_.type(stacks.at(i)).shape[0];
      Shape shape = graph_.type(node.operands[i]).shape;
      std::vector<int64_t> order(shape.size());
      std::iota(order.begin(), order.end(), 1);
      order.insert(order.begin() + axis, 0);
      shape[axis] *= count;
      parts.push_back(rolled_.reshape(rolled_.permute(stacks.at(i), order), shape));
      i += count;
    }
    return parts.size() == 1 ? parts[0] : rolled_.concatenate(parts, axis);
  }

  const Graph& graph_;
  const std::vector<Use> uses_;
  std::map<int, LoopPlan> plans_;  // by their first nodes
  std::map<int, Stacks> stacks_;   // by their concatenations
  std::vector<Rolled::Trial> trials_;
  std::set<std::string> tried_;
  Graph rolled_;
  std::vector<Value> placed_;
};

}  // namespace

std::optional<Rolled> roll_steps(const Graph& graph) {
  // Steps come from one module. Most graphs have none with so many sums, and are not looked into.
  std::map<std::string_view, int> sums;
  const auto is_one_of_many = [&](const ir::Node& node) {
    return (is_product(node) || is<ir::Reduce>(node)) && ++sums[node.source] > kMinSteps;
  };
  if (std::ranges::none_of(graph.nodes(), is_one_of_many)) return std::nullopt;
  const Graph joined = with_assignments_joined(graph);
  return Roller(joined).roll();
}

std::optional<Rolled> form_for_loops(const Graph& graph) {
  if (std::optional<Rolled> rolled = roll_steps(graph)) return rolled;
  std::optional<Graph> ordered = with_outputs_in_layers(graph);
  if (!ordered) return std::nullopt;
  return Rolled{std::move(*ordered)};
}

}  // namespace tilery::compiler
