// Builds and runs graphs that are each chip's own share, with their collectives written out.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "tilery/compiler/tuning.hpp"
#include "tilery/tilery.hpp"

namespace tilery::test {

using ir::Collective;
/// A tensor's elements on each chip.
using PerChip = std::vector<std::vector<float>>;

inline constexpr std::array kKindNames = {"all_reduce", "all_gather", "reduce_scatter",
                                          "all_to_all", "receive",    "send"};

inline Chip wired(const Chip& chip, const std::string& topology, int links = 4) {
  return chip.replace({{"links.topology", topology}, {"links.count", std::to_string(links)}});
}

/// It must be the graph's last input.
inline Value chip_number(Graph& graph) { return graph.weight("chip", {DType::int32, {}}); }

/// `operands` are the value, the chip's number, and the `receive` of a `send`.
inline Value collective(Graph& graph, const Collective& op, const std::vector<Value>& operands) {
  TensorType type = graph.type(operands[0]);
  if (op.kind == Collective::all_gather) type.shape.insert(type.shape.begin(), op.chips);
  if (op.kind == Collective::reduce_scatter) type.shape.erase(type.shape.begin());
  return graph.append({op, operands, type, ""});
}

/// Each chip has its own inputs and outputs, which the host sees along a new first axis.
inline Executable compile_share(const Graph& graph, const Chip& chip, int64_t chips) {
  Executable executable =
      compiler::compile(graph, chip, {.num_chips = chips, .plan = Plan{.tp = chips}}).executable;
  for (auto* tensors : {&executable.inputs, &executable.outputs}) {
    for (Executable::Tensor& tensor : *tensors) {
      tensor.placement.splits = {{chips, 1, chips, tensor.type.elements()}};
      tensor.type.shape.insert(tensor.type.shape.begin(), chips);
    }
  }
  return executable;
}

struct SharesRun {
  std::vector<PerChip> outputs;
  Report report;

  [[nodiscard]] const Report::Kernel& kernel(std::string_view kind) const {
    return *std::ranges::find_if(report.kernels,
                                 [&](const auto& each) { return each.name.starts_with(kind); });
  }
};

/// With the race detector on. The tensors are all fp32.
inline SharesRun run_shares(const Graph& graph, const Chip& chip,
                            const std::vector<PerChip>& inputs) {
  const int64_t chips = std::ssize(inputs.at(0));
  const Device device = Device::open(chip, Target::sim, {.num_chips = chips});
  const Executable executable = compile_share(graph, chip, chips);
  std::vector<Buffer> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::vector<float> all;
    for (const std::vector<float>& own : inputs[i]) all.insert(all.end(), own.begin(), own.end());
    arguments.push_back(device.upload(all, executable.inputs[i].type.shape));
  }
  const Launch launch = device.launch(device.load(executable), arguments);
  SharesRun run{.report = launch.report()};
  for (const Buffer& output : launch.wait().outputs) {
    const std::vector<float> all = output.download<float>();
    const int64_t each = std::ssize(all) / chips;
    PerChip& parts = run.outputs.emplace_back();
    for (auto first = all.begin(); first != all.end(); first += each)
      parts.emplace_back(first, first + each);
  }
  return run;
}

inline SharesRun time_shares(const Graph& graph, const Chip& chip, int64_t chips) {
  const Device device = Device::open(
      chip, Target::sim, {.timing_only = true, .detect_races = false, .num_chips = chips});
  const Executable executable = compile_share(graph, chip, chips);
  std::vector<Buffer> arguments;
  arguments.reserve(executable.inputs.size());
  for (const Executable::Tensor& input : executable.inputs)
    arguments.push_back(device.allocate(input.type));
  return {.report = device.launch(device.load(executable), arguments).report()};
}

}  // namespace tilery::test
