// The text that a model is built from.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::rtl {

struct Source {
  std::string name;  ///< a relative path
  std::string text;
};

/// The name of the file that `write_design` lists the others in.
inline constexpr std::string_view kFileList = "files.f";

/// All the SystemVerilog of a chip's core, each package before its users. It comes from `folder`,
/// else from `$TILERY_RTL_SOURCES`, else from the library.
std::vector<Source> design_sources(const arch::ChipSpec& chip, std::string folder);

/// The C++ and the makefile that turn a Verilated core into a shared object.
std::vector<Source> shim_sources();

void write_sources(const std::filesystem::path& folder, std::span<const Source> sources);
/// Also writes `kFileList`: their names in order, one a line.
void write_design(const std::filesystem::path& folder, std::span<const Source> design);

}  // namespace tilery::rtl
