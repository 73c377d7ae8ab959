#include "partition/partition.hpp"

#include <algorithm>
#include <numeric>

#include "associate/associate.hpp"
#include "expand/ragged.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "partition/shard.hpp"
#include "roll/layer_loops.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/compiler/digits.hpp"

namespace tilery::compiler {
namespace {

/// From the slowest digit of a chip's number to the fastest. Experts take the last `ep` ways.
std::vector<Pass> passes_of(const Plan& plan) {
  using enum Pass::Kind;
  std::vector<Pass> passes;
  int64_t stride = 1;
  int64_t experts = plan.ep;
  for (const auto& [kind, ways] : {std::pair{queries, plan.kv_copies},
                                   {weights, plan.tp / plan.kv_copies},
                                   {context, plan.cp},
                                   {batch, plan.dp}}) {
    const int64_t of_experts = std::gcd(ways, experts);
    experts /= of_experts;
    for (const bool divides_groups : {true, false}) {
      const int64_t own = divides_groups ? of_experts : ways / of_experts;
      if (own > 1) passes.push_back({kind, {own, stride, plan.working_chips()}, divides_groups});
      stride *= own;
    }
  }
  std::ranges::reverse(passes);
  return passes;
}

bool is_of(const Split& split, const Pass& pass) {
  return split.ways == pass.digit.ways && split.stride == pass.digit.stride;
}

/// Nothing if some of its splits are of another plan.
std::optional<ShardSpec> given_spec(const Graph& graph, Value input, const Placement& placement,
                                    const Pass& pass, const std::vector<Pass>& passes) {
  std::optional<ShardSpec> spec = ShardSpec{};
  for (const Split& split : placement.splits) {
    if (std::ranges::none_of(passes, [&](const Pass& each) { return is_of(split, each); }))
      return {};
    if (!is_of(split, pass)) continue;
    const ShardSpec like{.units = split.units};
    spec = ShardRules(graph, split.ways).with_block_size(input, like, split.block);
  }
  return spec;
}

Graph prepare_to_divide(const Graph& graph) {
  const std::optional<Graph> associated = reassociate(graph);
  const Graph& ordered = associated ? *associated : graph;
  Graph prepared;
  std::vector<Value> placed;
  for (ir::Node node : ordered.nodes()) {
    if (auto* ragged = std::get_if<ir::RaggedContract>(&node.primitive)) {
      ragged->choices = choices_of(ordered, node.operands[2], node.type.shape[0]);
    } else if (auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
      loop->body = std::make_shared<const Graph>(prepare_to_divide(*loop->body));
    }
    placed.push_back(append_with(prepared, std::move(node), placed));
  }
  give_results(ordered, placed, prepared);
  return prepared;
}

}  // namespace

std::vector<int64_t> digit_strides(Plan plan) {
  plan.kv_copies = std::max<int64_t>(plan.kv_copies, 1);
  std::vector<int64_t> strides;
  if (plan.pp > 1) strides.push_back(plan.working_chips() / plan.pp);
  for (const Pass& pass : passes_of(plan)) strides.push_back(pass.digit.stride);
  return strides;
}

Staged stage_of(const Graph& whole, const Plan& plan, const arch::ChipSpec& chip) {
  if (plan.pp == 1) return {with_place(whole)};
  const std::optional<std::vector<PipelineStage>> stages = find_stages(whole, plan.pp);
  std::optional<Staged> staged = stages ? pipeline(whole, *stages, plan, chip) : std::nullopt;
  if (!staged) throw Error("the graph does not have the pipeline of " + plan.to_text());
  return std::move(*staged);
}

Prepared::Prepared(const Staged& staged, std::optional<Shortened> kept)
    : inputs(staged.inputs),
      outputs(staged.outputs),
      shortened(std::move(kept)),
      graph(prepare_to_divide(shortened ? shortened->graph : staged.graph)) {}

const std::map<int, Layers>& Prepared::runs() const {
  static const std::map<int, Layers> kNone;
  return shortened ? shortened->runs : kNone;
}

Division divide(const Graph& stage, const Plan& plan, const Placements& given,
                const arch::ChipSpec& chip) {
  const std::vector<Pass> passes = passes_of(plan);
  Division division{passes.empty() ? stage : Graph()};
  division.inputs.resize(stage.inputs().size());
  division.outputs.resize(stage.outputs().size());
  for (const Pass& pass : passes) {
    const Graph& graph = &pass == passes.data() ? stage : division.graph;
    std::vector<InputRole> roles = input_roles(graph, pass);
    for (size_t i = 0; i < given.size(); ++i) {
      if (const std::optional<Placement>& placement = given[i]) {
        roles[i].given = given_spec(graph, graph.inputs()[i], *placement, pass, passes);
      }
    }
    Sharding sharding = shard(graph, pass, roles, chip);
    const auto add = [&](std::vector<Split>& splits, ShardSpec spec, Value value) {
      if (spec.is_whole()) return;
      splits.push_back({pass.digit.ways, pass.digit.stride, spec.units,
                        spec.block_size(graph.type(value).shape)});
    };
    for (size_t i = 0; i < sharding.inputs.size(); ++i) {
      add(division.inputs[i], sharding.inputs[i], graph.inputs()[i]);
    }
    for (size_t i = 0; i < sharding.outputs.size(); ++i) {
      add(division.outputs[i], sharding.outputs[i], graph.outputs()[i].value);
    }
    if (pass.kind == Pass::Kind::weights && sharding.scarce_units > 0) {
      division.scarce_units = sharding.scarce_units;
    }
    division.graph = std::move(sharding.graph);
  }
  return division;
}

void place_tensors(const Prepared& prepared, const Division& division, Executable& interface) {
  const std::optional<Shortened>& shortened = prepared.shortened;
  const Plan& plan = interface.plan;
  for (size_t i = 0; i < interface.inputs.size(); ++i) {
    interface.inputs[i].placement.splits = division.inputs[i];
  }
  for (size_t i = 0; i < division.outputs.size(); ++i) {
    interface.outputs[shortened ? shortened->outputs[i] : i].placement.splits = division.outputs[i];
  }
  for (auto* tensors : {&interface.inputs, &interface.outputs}) {
    for (Executable::Tensor& tensor : *tensors) tensor.placement.chips = plan.working_chips();
  }
  if (shortened) shard_like_kept_layers(*shortened, interface);

  const int64_t chips = plan.working_chips() / plan.pp;
  for (const auto& [homes, tensors] :
       {std::pair{&prepared.inputs, &interface.inputs}, {&prepared.outputs, &interface.outputs}}) {
    for (const auto& [position, home] : *homes) {
      Executable::Tensor& tensor = (*tensors)[position];
      tensor.placement = {home.stage * chips, chips, (*tensors)[home.first].placement.splits};
      if (home.stage > 0) tensor.stands_for = static_cast<int64_t>(home.first);
    }
  }
}

}  // namespace tilery::compiler
