#include "runtime/launch_tensors.hpp"

#include <map>

namespace tilery::runtime {

LaunchTensors::LaunchTensors(const Executable& executable, const Runnable::Arguments& arguments,
                             const Progress& progress) {
  std::map<const Storage*, const Placement*> wanted;
  for (size_t i = 0; i < arguments.inputs.size(); ++i) {
    const Executable::Tensor& input = executable.inputs[i];
    auto* tensor = static_cast<ChipStorage*>(arguments.inputs[i].storage);
    const bool is_kept = input.is_weight || input.is_updated || arguments.inputs[i].has_stayed;
    if (const auto before = tensor->placement(); is_kept && before && *before != input.placement) {
      moved.push_back({i, before->sources(), tensor->memory().bytes()});
    }
    if (*wanted.try_emplace(tensor, &input.placement).first->second != input.placement) {
      tensor = &copies.emplace_back(tensor->copy(progress));
    }
    tensor->arrange(input.placement, progress);
    inputs.push_back(tensor);
  }
  for (size_t i = 0; i < arguments.outputs.size(); ++i) {
    outputs.push_back(static_cast<ChipStorage*>(arguments.outputs[i]));
    outputs.back()->reserve(executable.outputs[i].placement);
  }
}

std::vector<int64_t> LaunchTensors::tables(const Executable& executable, int64_t number,
                                           int64_t nowhere) const {
  const int64_t chips = executable.plan.working_chips();
  std::vector<int64_t> entries;
  for (int64_t chip = 0; chip < chips; ++chip) {
    const auto add = [&](const std::vector<Executable::Tensor>& tensors,
                         const std::vector<ChipStorage*>& stored) {
      const size_t first = entries.size();
      entries.resize(first + tensors.size(), nowhere);
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (!tensors[i].placement.has_chip(chip)) continue;
        entries[first + entry_of(tensors, i)] = stored[i]->memory().address();
      }
    };
    add(executable.inputs, inputs);
    if (chips > 1) entries.push_back(number);
    add(executable.outputs, outputs);
  }
  return entries;
}

}  // namespace tilery::runtime
