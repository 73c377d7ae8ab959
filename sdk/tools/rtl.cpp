// tilery-rtl: a chip's core as SystemVerilog files.
#include <fmt/core.h>

#include <iostream>

#include "builder/sources.hpp"
#include "command_line.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::tools {
namespace {

int run(std::span<char* const> arguments) {
  Command command{
      "tilery-rtl", "",
      "Usage: tilery-rtl -o DIR [options]\n\n"
      "Writes all the SystemVerilog of a chip's core, whose top module is tilery_core.\n"
      "DIR/files.f lists the files in order, relative to DIR."};
  command.flags.add_options()("output,o", text("DIR")->required(),
                              "the folder to write, which is made if need be");
  add_chip_flags(command);
  const auto given = parse(command, arguments);
  if (!given) return kDone;

  const Chip chip = chosen_chip(*given);
  const auto& folder = (*given)["output"].as<std::string>();
  if (folder.empty()) throw Error("--output needs the name of a folder");
  const std::vector<rtl::Source> design = rtl::design_sources(chip.spec(), {});
  rtl::write_design(folder, design);
  std::cerr << fmt::format("{}: {} files for '{}', listed in {}\n", folder, design.size(),
                           chip.name(), rtl::kFileList);
  return kDone;
}

}  // namespace
}  // namespace tilery::tools

int main(int argc, char** argv) {
  return tilery::tools::run_tool("tilery-rtl", tilery::tools::run, argc, argv);
}
