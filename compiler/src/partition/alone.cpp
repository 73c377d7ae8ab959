#include "partition/alone.hpp"

#include "graph/copying.hpp"
#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

Graph alone(const Graph& local, bool keeps_inputs) {
  const std::vector<bool> is_used = used_nodes(local);
  Graph graph;
  std::vector<Value> placed(is_used.size());
  for (size_t id = 0; id < is_used.size(); ++id) {
    ir::Node node = local.nodes()[id];
    if (!is_used[id] && !(keeps_inputs && is<ir::Input>(node))) continue;
    const auto* collective = std::get_if<ir::Collective>(&node.primitive);
    if (collective == nullptr) {
      if (auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
        loop->body = std::make_shared<const Graph>(alone(*loop->body, true));
      }
      placed[id] = append_with(graph, std::move(node), placed);
      continue;
    }
    const Value operand = placed[node.operands[0].id];
    const bool scatters = collective->kind == ir::Collective::reduce_scatter;
    placed[id] = scatters ? graph.reduce(ReduceOp::max, operand, {0})
                 : collective->kind == ir::Collective::all_gather
                     ? graph.broadcast(operand, node.type.shape)
                     : operand;
  }
  for (const auto& [name, value] : local.outputs()) graph.output(name, placed[value.id]);
  for (const auto& [input, value] : local.updates()) {
    const Value state = placed[local.inputs()[input].id];
    if (state.id >= 0) graph.update(state, placed[value.id]);
  }
  return graph;
}

}  // namespace

Graph without_collectives(const Graph& local) { return alone(local, false); }

}  // namespace tilery::compiler
