#include "tilery/compiler/executable.hpp"
#include "graph_needs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "fuse/attention/needed_keys.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery {
namespace {

// Far more than any DRAM, and little enough that sums cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 56;

void verify_tensors(const std::vector<Executable::Tensor>& tensors, std::string_view kind,
                    int64_t chips) {
  std::set<std::string_view> names;
  int64_t total = 0;
  for (const Executable::Tensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      throw Error(fmt::format("the executable has two {} named '{}'", kind, tensor.name));
    }
    if (!tensor.placement.is_possible(tensor.type.elements(), chips)) {
      throw Error(
          fmt::format("'{}' cannot be placed as it says on {} chip(s)", tensor.name, chips));
    }
    if (tensor.stands_for >= std::ssize(tensors) ||
        (tensor.stands_for >= 0 && tensors[tensor.stands_for].type != tensor.type)) {
      throw Error(fmt::format("'{}' cannot stand for tensor {}", tensor.name, tensor.stands_for));
    }
    if (tensor.needed_bytes < 0 || tensor.needed_bytes > 2 * tensor.type.bytes()) {
      throw Error(
          fmt::format("a launch cannot need {} bytes of '{}'", tensor.needed_bytes, tensor.name));
    }
    total += tensor.type.bytes();
    if (total > kMaxBytes) throw Error(fmt::format("the executable's {} are too large", kind));
  }
}

bool has_possible_groups(const Executable::Kernel& kernel) {
  const auto& [rows, groups, block, choices, all_groups, parts] = kernel.segments;
  const int64_t chosen_from = std::max(groups, all_groups);
  return 0 < block && block <= rows && rows <= INT32_MAX && 0 < choices && 0 < groups &&
         choices <= chosen_from && chosen_from <= Graph::kMaxGroups && 0 <= all_groups &&
         0 < parts && parts <= arch::kMaxChips && !kernel.dataflow.steered_by.empty();
}

void verify_plan(const Plan& plan, int64_t num_chips) {
  const auto is_count = [](int64_t ways) { return 1 <= ways && ways <= arch::kMaxChips; };
  if (!std::ranges::all_of(std::array{plan.tp, plan.dp, plan.ep, plan.pp, plan.cp}, is_count) ||
      plan.idle < 0 || plan.working_chips() != num_chips - plan.idle) {
    throw Error(fmt::format("the executable's plan is not one for {} chip(s)", num_chips));
  }
}

bool has_possible_original(const Executable::Code& code, const Executable::Kernel& kernel) {
  return 0 <= kernel.shares_code && kernel.shares_code <= &kernel - code.kernels.data() &&
         (&kernel - kernel.shares_code)->shares_code == 0;
}

/// `earliest` has those of the kernel before it, and takes these.
void verify_first_words(const Executable::Code& code, const std::string& name,
                        const std::vector<int64_t>& words, std::vector<int64_t>& earliest) {
  if (words.size() != code.cores.size()) {
    throw Error(fmt::format("kernel '{}' has a first word for {} cores, but there is code for {}",
                            name, words.size(), code.cores.size()));
  }
  for (size_t core = 0; core < code.cores.size(); ++core) {
    if (words[core] < earliest[core] || words[core] > std::ssize(code.cores[core])) {
      throw Error(fmt::format("kernel '{}' starts at word {} of core {}, outside {} to {}", name,
                              words[core], core, earliest[core], code.cores[core].size()));
    }
  }
  earliest = words;
}

void verify_kernels(const Executable::Code& code) {
  std::vector<int64_t> earliest(code.cores.size());
  int64_t flops = 0;
  for (const Executable::Kernel& kernel : code.kernels) {
    if (kernel.flops < 0 || __builtin_add_overflow(flops, kernel.flops, &flops)) {
      throw Error(fmt::format("kernel '{}' cannot have {} flops", kernel.name, kernel.flops));
    }
    const bool is_ragged = kernel.dataflow.steering == Executable::Dataflow::blocks;
    if (kernel.dataflow.steering > Executable::Dataflow::iterations || kernel.max_macs < 0 ||
        (is_ragged && !has_possible_groups(kernel)) || !has_possible_original(code, kernel)) {
      throw Error(fmt::format("kernel '{}' has an impossible description", kernel.name));
    }
    verify_first_words(code, kernel.name, kernel.first_word, earliest);
  }
}

void verify_read_weights(const Executable& executable) {
  const auto is_weight = [&](int64_t i) {
    return 0 <= i && i < std::ssize(executable.inputs) && executable.inputs[i].is_weight &&
           !executable.inputs[i].is_updated;
  };
  if (!std::ranges::all_of(executable.read_weights, is_weight) ||
      executable.read_prepared_bytes < 0 ||
      executable.read_prepared_bytes > executable.prepared_bytes) {
    throw Error("the executable's main program reads weights that it does not have");
  }
}

void verify_key_shares(const Executable& executable) {
  const Graph graph = executable.key_shares.empty() ? Graph() : Graph::parse(executable.key_shares);
  std::map<std::string, const TensorType*> types;
  for (const Executable::Tensor& input : executable.inputs) {
    types.emplace(std::to_string(types.size()), &input.type);
    for (const int64_t mask : input.masks) {
      if (mask < 0 || mask >= std::ssize(graph.outputs())) {
        throw Error(fmt::format("'{}' cannot have mask {}", input.name, mask));
      }
    }
  }
  const auto is_input = [&](Value input) {
    const auto found = types.find(std::get<ir::Input>(graph.nodes()[input.id].primitive).name);
    return found != types.end() && *found->second == graph.type(input);
  };
  const auto is_share = [&](const Graph::Output& output) {
    return graph.type(output.value) == TensorType{DType::fp32, {}};
  };
  if (!std::ranges::all_of(graph.inputs(), is_input) ||
      !std::ranges::all_of(graph.outputs(), is_share) || !graph.updates().empty()) {
    throw Error("the graph of the executable's masks does not suit its inputs");
  }
}

int64_t aligned(int64_t bytes) { return arch::round_up(bytes, Executable::kAlignment); }

int64_t code_bytes(const Executable::Code& code) {
  constexpr int64_t kRangeWords = 2;  // where each core's code is, and how long
  int64_t words = 0;
  for (const auto& core : code.cores) words += kRangeWords + std::ssize(core);
  return aligned(words * arch::kWordBytes);
}

}  // namespace

int64_t Executable::Tensor::bytes_on_chip() const {
  return compiler::chip_bytes({type.dtype, {placement.elements_on_chip(type.elements())}});
}

const Executable::Kernel* Executable::Code::kernel_at(size_t core, int64_t word,
                                                      int64_t near) const {
  const auto has_begun = [&](const Kernel& each) {
    return core < each.first_word.size() && each.first_word[core] <= word;
  };
  const int64_t own = std::ranges::partition_point(kernels, has_begun) - kernels.begin() - 1;
  if (own < 0) return nullptr;
  int64_t best = own;
  for (int64_t i = own + 1; i < std::ssize(kernels) && i - near <= near - best; ++i) {
    if (i - kernels[i].shares_code == own) best = i;
  }
  return &kernels[best];
}

Executable Executable::for_chip(const Chip& chip) {
  const arch::ChipSpec& spec = chip.spec();
  return {.stamp = chip.stamp(), .spare_sram_bytes = spec.has_dram() ? 0 : spec.shared_sram.size};
}

Executable Executable::interface_of(const Graph& graph) {
  Executable executable;
  const compiler::GraphNeeds needs = compiler::find_graph_needs(graph);
  const compiler::NeededKeys keys = compiler::find_needed_keys(graph);
  executable.has_spare_work = needs.has_spare_work;
  if (!keys.shares.outputs().empty()) executable.key_shares = keys.shares.to_text();
  for (const Value value : graph.inputs()) {
    const auto& input = std::get<ir::Input>(graph.nodes()[value.id].primitive);
    const size_t number = executable.inputs.size();
    const long double needed =
        keys.selected[number] * static_cast<long double>(needs.input_bytes[number]);
    executable.inputs.push_back({.name = input.name,
                                 .type = graph.type(value),
                                 .is_weight = input.is_weight,
                                 .needed_bytes = std::llround(needed),
                                 .masks = keys.masks[number]});
  }
  for (const auto& [position, value] : graph.updates()) {
    // State that is only read needs no more of a launch than a weight does.
    Tensor& input = executable.inputs[position];
    (value == graph.inputs()[position] ? input.is_weight : input.is_updated) = true;
  }
  for (const auto& [name, value] : graph.outputs()) {
    executable.outputs.push_back(
        {.name = name, .type = graph.type(value), .needed_bytes = graph.type(value).bytes()});
  }
  return executable;
}

void Executable::verify() const {
  if (num_chips < 1 || num_chips > arch::kMaxChips) {
    throw Error(fmt::format("the executable cannot be for {} chips", num_chips));
  }
  verify_plan(plan, num_chips);
  for (const PlanCost& each : weighed) verify_plan(each.plan, num_chips);
  verify_tensors(inputs, "inputs", plan.working_chips());
  verify_tensors(outputs, "outputs", plan.working_chips());
  for (const Tensor& input : inputs) {
    if (input.is_updated && std::ranges::count(outputs, input.name, &Tensor::name) > 0) {
      throw Error(fmt::format("'{}' names both an output and an updated input", input.name));
    }
  }
  for (const int64_t bytes : {workspace_bytes, prepared_bytes, spare_sram_bytes}) {
    if (bytes < 0 || bytes > kMaxBytes) {
      throw Error(fmt::format("the executable asks for a block of {} bytes", bytes));
    }
  }
  verify_read_weights(*this);
  verify_key_shares(*this);
  verify_kernels(setup);
  verify_kernels(main);
}

void Executable::check_runs_on(const Chip& chip) const {
  const Chip::Settings offered = chip.stamp();
  Chip::Settings keys = stamp;
  keys.insert(offered.begin(), offered.end());
  std::string differences;
  for (const auto& entry : keys) {
    const auto value_in = [&](const Chip::Settings& settings) {
      const auto found = settings.find(entry.first);
      return found == settings.end() ? "not set" : found->second;
    };
    if (value_in(stamp) == value_in(offered)) continue;
    differences += fmt::format("\n  {}: {} in the executable, {} on the chip", entry.first,
                               value_in(stamp), value_in(offered));
  }
  if (!differences.empty()) {
    throw Error(fmt::format("the executable was built for a chip of other sizes than '{}':{}",
                            chip.name(), differences));
  }
  if (!chip.spec().has_dram() && spare_sram_bytes < chip.spec().shared_sram.size) {
    throw Error(fmt::format(
        "the executable keeps intermediates at fixed places in the shared SRAM, which is all the "
        "memory that '{}' has; compile it with dram.channels=0",
        chip.name()));
  }
  const size_t cores = std::max(setup.cores.size(), main.cores.size());
  if (static_cast<int64_t>(cores) > chip.spec().core.count) {
    throw Error(fmt::format("the executable has code for {} cores, but '{}' has {}", cores,
                            chip.name(), chip.spec().core.count));
  }
}

int64_t Executable::dram_bytes() const {
  const int64_t places = plan.working_chips() > 1 ? 1 : 0;
  int64_t bytes = places * kAlignment + aligned(workspace_bytes) + aligned(prepared_bytes) +
                  code_bytes(setup) + code_bytes(main) +
                  aligned((std::ssize(inputs) + places + std::ssize(outputs)) * arch::kWordBytes);
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors) {
      if (tensor.stands_for < 0) bytes += aligned(tensor.bytes_on_chip());
    }
  }
  return bytes;
}

}  // namespace tilery
