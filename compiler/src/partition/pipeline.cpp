#include "partition/pipeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "graph/building.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "partition/moves.hpp"
#include "partition/shard.hpp"

namespace tilery::compiler {
namespace {

/// One stage as a graph. Its inputs are what it is handed and then `operands`. Its outputs are what
/// it hands on, then its outputs, and then its updates.
struct StageBody {
  Graph graph;
  std::vector<Value> operands;  ///< of the whole graph, the first stage's where they differ
};

// The second stage is copied, as the first cannot tell what it is handed from other uses of that.
StageBody body_of(const Graph& whole, const PipelineStage& second) {
  const std::vector<ir::Node>& nodes = whole.nodes();
  std::vector<Value> results = {second.out};
  for (const size_t i : second.outputs) results.push_back(whole.outputs()[i].value);
  for (const size_t i : second.updates) results.push_back(whole.updates()[i].value);
  // Masks and the like are made again inside, where attention can see what they are.
  const auto is_copied = [&](int id) {
    return second.first_of.contains(id)
               ? !is<ir::Input>(nodes[id])
               : is<ir::View, ir::Reshape, ir::Map, ir::Constant, ir::Iota>(nodes[id]);
  };
  std::set<int> needed;
  for (std::vector<Value> open = results; !open.empty();) {
    const Value value = open.back();
    open.pop_back();
    if (value == second.in || !needed.insert(value.id).second || !is_copied(value.id)) continue;
    std::ranges::copy(nodes[value.id].operands, std::back_inserter(open));
  }

  StageBody body;
  std::vector<Value> placed(nodes.size());
  placed[second.in.id] = body.graph.input("handed", whole.type(second.in));
  for (const int id : needed) {
    const auto own = second.first_of.find(id);
    const int first = own != second.first_of.end() ? own->second : id;
    ir::Node node = nodes[id];
    node.source = nodes[first].source;
    if (!is_copied(id)) {
      const auto* input = std::get_if<ir::Input>(&nodes[id].primitive);
      node = {ir::Input{std::to_string(id), input != nullptr && input->is_weight}, {}, node.type};
      body.operands.push_back({first});
    }
    placed[id] = append_with(body.graph, std::move(node), placed);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    body.graph.output(fmt::format("result {}", i), placed[results[i].id]);
  }
  return body;
}

class PipelineWriter {
 public:
  PipelineWriter(const Plan& plan, const arch::ChipSpec& chip)
      : stages_{plan.pp, plan.working_chips() / plan.pp, plan.working_chips()},
        microbatches_(plan.microbatches),
        chip_(chip) {}

  /// Appends the stage to `graph`, given its inputs and then the chip's number. Returns its
  /// outputs.
  std::optional<std::vector<Value>> add(Graph& graph, const Graph& body,
                                        const std::vector<Value>& operands) const {
    std::optional<std::vector<Value>> results =
        microbatches_ > 1 ? add_loop(graph, body, operands) : add_once(graph, body, operands);
    if (!results) return results;
    // Every chip gets the last stage's result, and so waits for the pipeline to drain.
    const TensorType type = graph.type(results->front());
    const Value stage = map_with(graph, MapOp::div, operands.back(), stages_.stride);
    const Value is_last = map_with(graph, MapOp::eq, stage, stages_.ways - 1);
    const Value own = graph.map(MapOp::select, {graph.broadcast(is_last, type.shape),
                                                results->front(), graph.constant(0, type)});
    results->front() = add(graph, ir::Collective::all_reduce, {own, operands.back()});
    return results;
  }

 private:
  Value add(Graph& graph, ir::Collective::Kind kind, const std::vector<Value>& operands) const {
    return graph.append({ir::Collective{kind, stages_.ways, stages_.stride, stages_.working_chips},
                         operands, graph.type(operands[0]), "pipeline"});
  }

  std::vector<Value> add_once(Graph& graph, const Graph& body, std::vector<Value> operands) const {
    const Value place = operands.back();
    operands[0] = add(graph, ir::Collective::receive, {operands[0], place});
    std::vector<Value> placed;
    auto operand = operands.begin();
    for (const ir::Node& node : body.nodes()) {
      placed.push_back(is<ir::Input>(node) ? *operand++ : append_with(graph, node, placed));
    }
    std::vector<Value> results;
    for (const Graph::Output& output : body.outputs()) results.push_back(placed[output.value.id]);
    results[0] = add(graph, ir::Collective::send, {results[0], place, operands[0]});
    return results;
  }

  // A microbatch is a shard of the batch that needs no collective.
  std::optional<std::vector<Value>> add_loop(Graph& graph, const Graph& body,
                                             std::vector<Value> operands) const {
    const Pass pass{Pass::Kind::batch, {microbatches_, 1, microbatches_}};
    const Graph whole = with_place(body);
    std::vector<InputRole> roles = input_roles(whole, pass);
    const ShardSpec batch = roles[0].natural;
    if (!batch.is_sharded() || !batch.is_even(microbatches_)) return std::nullopt;
    for (InputRole& role : roles) role.natural = {};
    roles[0].given = batch;
    const Sharding piece = shard(whole, pass, roles, chip_);
    const auto is_even = [&](ShardSpec spec) { return spec.is_even(microbatches_); };
    if (used_nodes(piece.graph)[piece.graph.inputs().back().id] || piece.outputs[0] != batch ||
        !std::ranges::all_of(piece.inputs, is_even) ||
        !std::ranges::all_of(piece.outputs, is_even)) {
      return std::nullopt;
    }

    Graph iteration;
    std::vector<Value> inputs;
    for (const Value input : piece.graph.inputs()) {
      const size_t i = inputs.size();
      inputs.push_back(iteration.input(std::to_string(i), piece.graph.type(input)));
      if (piece.inputs[i].is_whole()) continue;
      operands[i] = by_part(graph, operands[i], piece.inputs[i], microbatches_);
    }
    for (const Value result : add_once(iteration, piece.graph, inputs)) {
      iteration.output(fmt::format("result {}", iteration.outputs().size()), result);
    }
    std::vector<Value> results = graph.loop(std::move(iteration), operands, {microbatches_});
    for (size_t i = 0; i < results.size(); ++i) {
      if (piece.outputs[i].is_sharded()) {
        results[i] = from_parts(graph, results[i], piece.outputs[i]);
        continue;
      }
      const Shape shape = body.type(body.outputs()[i].value).shape;
      std::vector<AffineIndex> first_row = identity_index(shape.size());
      first_row.insert(first_row.begin(), {0, Shape(shape.size())});
      results[i] = graph.view(results[i], shape, first_row);
    }
    return results;
  }

  const Digit stages_;
  const int64_t microbatches_;
  const arch::ChipSpec& chip_;
};

void find_homes(const Graph& whole, const std::vector<PipelineStage>& stages, Staged& staged) {
  std::map<int, size_t> positions;
  for (const Value input : whole.inputs()) positions.emplace(input.id, positions.size());
  for (int64_t number = 0; number < std::ssize(stages); ++number) {
    const PipelineStage& stage = stages[number];
    for (const auto& [own, first] : stage.first_of) {
      if (positions.contains(own)) staged.inputs[positions.at(own)] = {number, positions.at(first)};
    }
    for (size_t i = 0; i < stage.outputs.size(); ++i) {
      staged.outputs[stage.outputs[i]] = {number, stages[0].outputs[i]};
    }
  }
}

}  // namespace

std::optional<Staged> pipeline(const Graph& whole, const std::vector<PipelineStage>& stages,
                               const Plan& plan, const arch::ChipSpec& chip) {
  const std::vector<ir::Node>& nodes = whole.nodes();
  Staged staged;
  find_homes(whole, stages, staged);
  std::vector<Value> placed(nodes.size());
  for (const Value input : whole.inputs()) placed[input.id] = staged.graph.append(nodes[input.id]);
  Graph& graph = staged.graph = with_place(std::move(staged.graph));

  std::vector<bool> is_left = used_nodes(whole);
  for (const PipelineStage& stage : stages) {
    for (const auto& [own, first] : stage.first_of) is_left[own] = false;
  }
  const auto copy = [&](int begin, int end) {
    for (int id = begin; id < end; ++id) {
      if (is_left[id] && placed[id].id < 0) placed[id] = append_with(graph, nodes[id], placed);
    }
  };
  const Value last = stages.back().out;
  copy(0, last.id);
  const StageBody body = body_of(whole, stages[1]);
  std::vector<Value> operands = {placed[stages[0].in.id]};
  for (const Value operand : body.operands) operands.push_back(placed[operand.id]);
  if (std::ranges::count(operands, Value{}) > 0) return std::nullopt;
  operands.push_back(graph.inputs().back());
  graph.set_source("pipeline");
  const std::optional<std::vector<Value>> results =
      PipelineWriter(plan, chip).add(graph, body.graph, operands);
  if (!results) return std::nullopt;
  auto result = results->begin();
  placed[last.id] = *result++;
  copy(last.id, static_cast<int>(nodes.size()));

  for (size_t i = 0; i < whole.outputs().size(); ++i) {
    const auto& [name, value] = whole.outputs()[i];
    const auto home = staged.outputs.find(i);
    graph.output(name, home == staged.outputs.end() ? placed[value.id]
                       : home->second.stage == 0    ? *result++
                                                    : graph.constant(0, {DType::fp32, {0}}));
  }
  for (size_t i = 0; i < whole.updates().size(); ++i) {
    const auto& [input, value] = whole.updates()[i];
    const auto has_it = [&](const PipelineStage& stage) {
      return std::ranges::count(stage.updates, i) > 0;
    };
    const auto stage = std::ranges::find_if(stages, has_it);
    if (stage == stages.end()) graph.update(graph.inputs()[input], placed[value.id]);
    if (stage == stages.begin()) graph.update(graph.inputs()[input], *result++);
  }
  return staged;
}

}  // namespace tilery::compiler
