// tilery-sim: runs or disassembles an executable.
#include <fmt/core.h>

#include <iostream>

#include "command_line.hpp"
#include "sim_run.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::tools {
namespace {

constexpr std::string_view kHelp = R"(Usage: tilery-sim COMMAND EXE [options]

Commands:
  run           run an executable on a simulated chip, and print the report
  disassemble   print an executable's tensors, kernels and instructions

'tilery-sim COMMAND --help' lists a command's options; 'tilery-sim --version' prints the version.
)";

int disassemble(std::span<char* const> arguments) {
  const auto given = parse({"tilery-sim disassemble", "EXE",
                            "Usage: tilery-sim disassemble EXE\n\n"
                            "Prints an executable's tensors, kernels and instructions."},
                           arguments);
  if (given) std::cout << Executable::load((*given)["EXE"].as<std::string>()).disassemble();
  return kDone;
}

int dispatch(std::span<char* const> arguments) {
  if (arguments.empty()) throw Error("give a command, 'run' or 'disassemble'; see --help");
  const std::string_view command = arguments.front();
  if (command == "run") return run_executable(arguments.subspan(1));
  if (command == "disassemble") return disassemble(arguments.subspan(1));
  if (command == "--help" || command == "-h") {
    std::cout << kHelp;
  } else if (command == "--version") {
    print_version();
  } else {
    throw Error(fmt::format("unknown command '{}'; the commands are run and disassemble", command));
  }
  return kDone;
}

}  // namespace
}  // namespace tilery::tools

int main(int argc, char** argv) {
  return tilery::tools::run_tool("tilery-sim", tilery::tools::dispatch, argc, argv);
}
