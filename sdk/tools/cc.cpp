// tilery-cc: a graph file to an executable.
#include <fmt/core.h>

#include <iostream>

#include "command_line.hpp"
#include "compiling/dry_run.hpp"
#include "compiling/explanation.hpp"
#include "progress_bar.hpp"
#include "report/format.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::tools {
namespace {

Command describe_command() {
  Command command{"tilery-cc", "GRAPH",
                  "Usage: tilery-cc GRAPH -o EXE [options]\n\n"
                  "Compiles a graph file, such as 'tilery export' writes, for a chip."};
  command.flags.add_options()("output,o", text("EXE"), "the executable to write");
  add_chip_flags(command,
                 "change a key of the chip, or compiler.effort, compiler.mappings, "
                 "compiler.cache or compiler.pack_weights; may be repeated");
  auto add = command.flags.add_options();
  add("num-chips", options::value<int64_t>()->value_name("N")->default_value(1),
      "share the work among N chips");
  add("parallel", text("PLAN"), "pin how they share it, such as tp=4,dp=2");
  add("save-mappings", text("FILE"), "write every kernel's mapping, for compiler.mappings");
  add("explain", text("KERNEL"), "print its loop nest, traffic, roofline and runners-up");
  add("json", "print the explanation as JSON");
  return command;
}

void check_request(const options::variables_map& given) {
  if (!given.contains("output") && !given.contains("explain") && !given.contains("save-mappings")) {
    throw Error("the option '--output' is required but missing; see 'tilery-cc --help'");
  }
  if (given.contains("json") && !given.contains("explain")) throw Error("--json needs --explain");
  check_output_is_no_input(given, {"GRAPH", "chip", "save-mappings"});
  check_output_is_no_input(given, {"GRAPH", "chip"}, "save-mappings");
}

compiling::Explanation explain(const std::string& kernel, const Graph& graph, const Device& device,
                               const Program& program) {
  ProgressBar bar;
  const Report report = compiling::dry_run(device, program, bar.callback());
  return compiling::Explanation::of(kernel, {{&graph, program.mappings(), report}}, device,
                                    bar.callback());
}

int run(std::span<char* const> arguments) {
  const auto given = parse(describe_command(), arguments);
  if (!given) return kDone;
  check_request(*given);
  const auto flag = [&](const char* name) { return (*given)[name].as<std::string>(); };

  CompilerSettings settings;
  const Chip chip = chosen_chip(*given, &settings);
  const Device device =
      Device::open(chip, Target::sim,
                   {.timing_only = true,
                    .compiler = settings,
                    .num_chips = (*given)["num-chips"].as<int64_t>(),
                    .parallel = given->contains("parallel") ? flag("parallel") : ""});
  const Graph graph = Graph::load(flag("GRAPH"));
  const Program program = device.compile(graph, ProgressBar().callback());
  device.check_mappings_used();

  if (given->contains("explain")) {
    const compiling::Explanation explanation = explain(flag("explain"), graph, device, program);
    std::cout << (given->contains("json") ? explanation.to_json() + "\n" : explanation.to_text());
  }
  if (given->contains("save-mappings")) {
    arch::write_file(flag("save-mappings"), program.mappings(), "mappings file");
  }
  if (!given->contains("output")) return kDone;
  const Executable& executable = program.executable();
  const std::string where =
      executable.num_chips > 1
          ? fmt::format(" on each chip, under the plan {}", executable.plan.to_text())
          : "";
  executable.save(flag("output"));
  std::cerr << fmt::format(
      "{}: {} for '{}', needing {} of {}{}\n", flag("output"),
      report::counted(std::ssize(executable.main.kernels), "kernel", "kernels"), chip.name(),
      report::si(static_cast<double>(executable.dram_bytes()), "B"), chip.spec().memory_name(),
      where);
  return kDone;
}

}  // namespace
}  // namespace tilery::tools

int main(int argc, char** argv) {
  return tilery::tools::run_tool("tilery-cc", tilery::tools::run, argc, argv);
}
