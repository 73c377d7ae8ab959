// tilery-cc: a graph file to an executable.
#include <fmt/core.h>

#include <iostream>

#include "command_line.hpp"
#include "progress_bar.hpp"
#include "report/format.hpp"
#include "tilery/compiler/compile.hpp"

namespace tilery::tools {
namespace {

Executable compile_file(const std::string& path, const Chip& chip) {
  ProgressBar bar;
  return compile(Graph::load(path), chip, {.progress = bar.callback()});
}

int run(std::span<char* const> arguments) {
  Command command{"tilery-cc", "GRAPH",
                  "Usage: tilery-cc GRAPH -o EXE [options]\n\n"
                  "Compiles a graph file, such as 'tilery export' writes, for a chip."};
  command.flags.add_options()("output,o",
                              options::value<std::string>()->value_name("EXE")->required(),
                              "the executable to write");
  add_chip_flags(command);
  const auto given = parse(command, arguments);
  if (!given) return kDone;

  check_output_is_no_input(*given, {"GRAPH", "chip"});
  const Chip chip = chosen_chip(*given);
  const Executable executable = compile_file((*given)["GRAPH"].as<std::string>(), chip);
  const auto& path = (*given)["output"].as<std::string>();
  executable.save(path);
  std::cerr << fmt::format(
      "{}: {} for '{}', needing {} of DRAM\n", path,
      report::counted(std::ssize(executable.main.kernels), "kernel", "kernels"), chip.name(),
      report::si(static_cast<double>(executable.dram_bytes()), "B"));
  return kDone;
}

}  // namespace
}  // namespace tilery::tools

int main(int argc, char** argv) {
  namespace tools = tilery::tools;
  return tools::run_tool("tilery-cc", [&] { return tools::run({argv + 1, argv + argc}); });
}
