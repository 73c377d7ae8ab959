// An executable as assembly for people.
#include <fmt/core.h>

#include <cstdlib>
#include <sstream>

#include "tilery/compiler/executable.hpp"

namespace tilery {
namespace {

std::string tensor_text(const Executable::Tensor& tensor) {
  const std::string type = to_string(tensor.type);
  return tensor.placement == Placement() ? type : type + ", " + tensor.placement.to_text();
}

std::string kernel_heading(const Executable::Kernel& kernel) {
  std::string text = "# kernel " + kernel.name;
  if (!kernel.source.empty()) text += ", from " + kernel.source;
  if (!kernel.mapping.empty()) text += "\n#   " + kernel.mapping;
  return text + "\n";
}

std::string core_text(const Executable::Code& code, size_t core) {
  std::string text;
  std::istringstream lines(arch::disassemble(code.cores[core]));
  auto kernel = code.kernels.begin();
  for (std::string line; std::getline(lines, line);) {
    const int64_t word = std::strtoll(line.c_str(), nullptr, 10);  // each line opens with it
    for (; kernel != code.kernels.end() && kernel->first_word[core] <= word; ++kernel) {
      if (kernel->shares_code == 0) {
        text += kernel_heading(*kernel);
      } else if (kernel + 1 == code.kernels.end() || (kernel + 1)->shares_code == 0) {
        text +=
            fmt::format("# the loop's later iterations are the kernels up to {}\n", kernel->name);
      }
    }
    text += line + "\n";
  }
  return text;
}

std::string program_text(const Executable::Code& code, std::string_view name) {
  std::string text;
  for (size_t core = 0; core < code.cores.size(); ++core) {
    text += fmt::format("\n# {} program, core {}: {} words\n{}", name, core,
                        code.cores[core].size(), core_text(code, core));
  }
  return text;
}

}  // namespace

std::string Executable::disassemble() const {
  verify();
  std::string text;
  for (const auto& [key, value] : stamp) text += fmt::format("# chip {} = {}\n", key, value);
  if (num_chips > 1) text += fmt::format("# chips: {}, {}\n", num_chips, plan.to_text());
  for (const Tensor& tensor : inputs) {
    text += fmt::format("# {} {}: {}{}\n", tensor.is_weight ? "weight" : "input", tensor.name,
                        tensor_text(tensor), tensor.is_updated ? ", updated" : "");
  }
  for (const Tensor& tensor : outputs) {
    text += fmt::format("# output {}: {}\n", tensor.name, tensor_text(tensor));
  }
  text += fmt::format("# workspace: {} bytes\n# prepared weights: {} bytes\n", workspace_bytes,
                      prepared_bytes);
  return text + program_text(setup, "set-up") + program_text(main, "main");
}

}  // namespace tilery
