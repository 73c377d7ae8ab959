#include "roll/trial.hpp"

#include "expand/rewrites.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "roll/runs.hpp"

namespace tilery::compiler {
namespace {

Shape with_rows(Shape shape, int64_t rows) {
  shape.insert(shape.begin(), rows);
  return shape;
}

Value row_at(Graph& graph, Value rows, int64_t row) {
  const Shape shape(graph.type(rows).shape.begin() + 1, graph.type(rows).shape.end());
  std::vector<AffineIndex> index = identity_index(shape.size());
  index.insert(index.begin(), {row, Shape(shape.size())});
  return graph.view(rows, shape, index);
}

/// As `Graph::loop`.
std::vector<Value> write_out(Graph& graph, const Graph& body,
                             const std::vector<TrialOperand>& operands) {
  std::vector<Value> given = graph.inputs();
  std::vector<std::vector<Value>> stacks(body.outputs().size());
  for (int step = 0; step < kMinSteps; ++step) {
    std::vector<Value> placed;
    size_t input = 0;
    for (const ir::Node& node : body.nodes()) {
      if (!is<ir::Input>(node)) {
        placed.push_back(append_with(graph, node, placed));
        continue;
      }
      placed.push_back(operands[input].has_rows ? row_at(graph, given[input], step) : given[input]);
      ++input;
    }
    for (const auto& [carried, value] : body.updates()) given[carried] = placed[value.id];
    for (size_t i = 0; i < stacks.size(); ++i) {
      const Value row = body.outputs()[i].value;
      stacks[i].push_back(graph.reshape(placed[row.id], with_rows(body.type(row).shape, 1)));
    }
  }
  std::vector<Value> results;
  for (const Graph::Update& update : body.updates()) results.push_back(given[update.input]);
  for (const std::vector<Value>& rows : stacks) results.push_back(graph.concatenate(rows, 0));
  return results;
}

void give_all(Graph& graph, const std::vector<Value>& results) {
  for (const Value result : results) graph.output(std::to_string(graph.outputs().size()), result);
}

}  // namespace

Rolled::Trial make_trial(const Graph& body, const std::vector<TrialOperand>& operands) {
  Graph inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    TensorType type = body.type(body.inputs()[i]);
    if (operands[i].has_rows) type.shape = with_rows(type.shape, kMinSteps);
    inputs.append({ir::Input{"in" + std::to_string(i), operands[i].is_weight}, {}, type, ""});
  }
  Rolled::Trial trial{inputs, inputs};
  give_all(trial.written_out, write_out(trial.written_out, body, operands));
  give_all(trial.rolled, trial.rolled.loop(body, inputs.inputs(), {kMinSteps}));
  return trial;
}

}  // namespace tilery::compiler
