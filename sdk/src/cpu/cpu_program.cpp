#include "cpu/cpu_program.hpp"

#include <fmt/core.h>

#include <new>

#include "cpu/operations.hpp"

namespace tilery::cpu {
namespace {

Error needs_chip(const CustomKernel& kernel) {
  return Error{fmt::format(
      "the custom kernel '{}' is code for a chip, which the target 'cpu' cannot run; use 'sim'",
      kernel.name)};
}

struct Evaluator {
  std::span<const Tensor> operands;
  const TensorType& type;
  ThreadPool& thread_pool;
  ProgressPoll& poll;

  Tensor operator()(const ir::Input&) const { throw Error("an input is given, not computed"); }
  Tensor operator()(const ir::View& node) const { return view(node, operands[0], type, poll); }
  Tensor operator()(const ir::Reshape&) const { return reshape(operands[0], type, poll); }
  Tensor operator()(const ir::Constant& node) const { return constant(node.value, type); }
  Tensor operator()(const ir::Iota& node) const { return iota(node.axis, type, poll); }
  Tensor operator()(const ir::Map& node) const {
    return map(node.op, operands, type, thread_pool, poll);
  }
  Tensor operator()(const ir::Reduce& node) const { return reduce(node, operands[0], type, poll); }
  Tensor operator()(const ir::Contract& node) const {
    return contract(node, operands[0], operands[1], type, thread_pool, poll);
  }
  Tensor operator()(const ir::RaggedContract&) const {
    return ragged_contract(operands[0], operands[1], operands[2], type, thread_pool, poll);
  }
  Tensor operator()(const ir::Gather&) const {
    return gather(operands[0], operands[1], type, poll);
  }
  Tensor operator()(const ir::Scatter& node) const {
    return scatter(node.op, operands[0], operands[1], operands[2], poll);
  }
  Tensor operator()(const ir::Sort& node) const { return sort(node, operands[0], poll); }
  Tensor operator()(const ir::Scan& node) const { return scan(node, operands[0], type, poll); }
  Tensor operator()(const ir::Concatenate& node) const {
    return concatenate(operands, node.axis, type, poll);
  }
  Tensor operator()(const ir::Collective&) const {
    throw Error("the cpu target runs whole graphs, not one chip's share");
  }
  Tensor operator()(const CustomKernel& kernel) const { throw needs_chip(kernel); }
};

Tensor evaluate(const Graph& graph, Value value, const std::vector<Tensor>& values,
                ThreadPool& thread_pool, ProgressPoll& poll) {
  const ir::Node& node = graph.nodes()[value.id];
  std::vector<Tensor> operands;
  operands.reserve(node.operands.size());
  for (const Value operand : node.operands) operands.push_back(values[operand.id]);
  const auto failure = [&](std::string_view cause) {
    return Error(fmt::format("{}, while computing %{} ({}){}{}", cause, value.id,
                             to_string(node.type), node.source.empty() ? "" : " in ", node.source));
  };
  try {
    return std::visit(Evaluator{operands, node.type, thread_pool, poll}, node.primitive);
  } catch (const DataError& error) {
    throw failure(error.what());
  } catch (const std::bad_alloc&) {
    throw failure(fmt::format("the host has no memory for {} more bytes", node.type.bytes()));
  }
}

}  // namespace

CpuProgram::CpuProgram(Graph graph) : graph_(std::move(graph)) {
  std::vector<bool> needed(graph_.nodes().size());
  for (const Graph::Output& output : graph_.outputs()) needed[output.value.id] = true;
  for (const Graph::Update& update : graph_.updates()) needed[update.value.id] = true;
  for (auto id = static_cast<int32_t>(needed.size()); id-- > 0;) {
    const ir::Node& node = graph_.nodes()[id];
    if (!needed[id] || std::holds_alternative<ir::Input>(node.primitive)) continue;
    if (const auto* kernel = std::get_if<CustomKernel>(&node.primitive)) throw needs_chip(*kernel);
    Step& step = steps_.emplace_back(Step{{id}});
    for (const Value operand : node.operands) {
      if (!needed[operand.id]) step.last_uses.push_back(operand);
      needed[operand.id] = true;
    }
  }
  std::ranges::reverse(steps_);
}

void CpuProgram::run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                     const Progress& progress, int threads) const {
  const size_t results = graph_.outputs().size() + graph_.updates().size();
  if (inputs.size() != graph_.inputs().size() || outputs.size() != results) {
    throw Error(fmt::format("the graph has {} inputs and {} outputs, but got {} and {}",
                            graph_.inputs().size(), results, inputs.size(), outputs.size()));
  }
  std::vector<Tensor> values(graph_.nodes().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = graph_.type(graph_.inputs()[i]);
    values[graph_.inputs()[i].id] = {type.dtype, Layout::dense(type.shape), inputs[i]};
  }
  ProgressPoll poll(progress, std::ssize(steps_));
  poll.call();
  ThreadPool thread_pool(threads);
  for (const Step& step : steps_) {
    values[step.value.id] = evaluate(graph_, step.value, values, thread_pool, poll);
    for (const Value done : step.last_uses) values[done.id] = {};
    poll.finish_node();
  }
  std::vector<Tensor> finished;
  finished.reserve(results);
  for (const Graph::Output& output : graph_.outputs()) finished.push_back(values[output.value.id]);
  for (const Graph::Update& update : graph_.updates()) {
    // A view of an input would change as the updates are written.
    const Tensor& value = values[update.value.id];
    finished.push_back(value.owner ? value : dense_copy(value, poll).tensor);
  }
  for (size_t i = 0; i < results; ++i) {
    copy(finished[i], outputs[i], Layout::dense(finished[i].layout.shape), poll);
  }
}

}  // namespace tilery::cpu
