// A report's `workload`, which is the text of a JSON object.
#pragma once

#include <string>
#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/compiler_settings.hpp"

namespace tilery::report {

/// The workload that lists these inputs, but for the weights.
std::string describe_inputs(const std::vector<Executable::Tensor>& inputs);
/// `workload`, with `name` as its "model".
std::string with_model(const std::string& workload, const std::string& name);
/// `workload`, with `settings` as its "options".
std::string with_options(const std::string& workload, const CompilerSettings& settings);

/// A workload in words.
struct WorkloadText {
  std::string model;                 ///< empty if it names none
  std::vector<std::string> inputs;   ///< such as "x fp32[2, 3]"
  std::vector<std::string> details;  ///< its other plain values, such as "batch 4"
};
WorkloadText spell_workload(const std::string& workload);

}  // namespace tilery::report
