#include "builder/sources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "builder/embedded.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/systemverilog.hpp"

namespace tilery::rtl {
namespace {

namespace fs = std::filesystem;

std::vector<Source> embedded_under(std::string_view folder) {
  std::vector<Source> sources;
  for (const EmbeddedFile& file : embedded_files()) {
    const std::string_view path = file.path;
    if (path.starts_with(folder))
      sources.push_back({std::string(path.substr(folder.size())), file.text});
  }
  return sources;
}

std::vector<Source> read_folder(const std::string& folder) {
  std::vector<Source> sources;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().extension() != ".sv" || !entry.is_regular_file()) continue;
      sources.push_back({entry.path().lexically_relative(folder).string(),
                         arch::read_file(entry.path().string(), "RTL source")});
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot read the folder of RTL sources '{}': {}", folder,
                            error.code().message()));
  }
  if (std::ranges::count(sources, "tilery_core.sv", &Source::name) == 0) {
    throw Error(fmt::format("the folder of RTL sources '{}' has no tilery_core.sv", folder));
  }
  return sources;
}

std::pair<int, std::string_view> order(const Source& source) {
  if (!source.name.ends_with("_pkg.sv")) return {2, source.name};
  return {source.name.starts_with("common/") ? 0 : 1, source.name};
}

}  // namespace

std::vector<Source> design_sources(const arch::ChipSpec& chip, std::string folder) {
  if (const char* named = std::getenv("TILERY_RTL_SOURCES"); named != nullptr && folder.empty()) {
    folder = named;
  }
  std::vector<Source> written = folder.empty() ? embedded_under("sv/") : read_folder(folder);
  std::ranges::sort(written, {}, order);

  std::vector<Source> sources = {{"tilery_isa_pkg.sv", arch::systemverilog_isa_package()},
                                 {"tilery_chip_pkg.sv", arch::systemverilog_chip_package(chip)}};
  // A folder that `write_design` made has these two already, perhaps for another chip.
  for (Source& source : written) {
    if (source.name == sources[0].name || source.name == sources[1].name) continue;
    sources.push_back(std::move(source));
  }
  return sources;
}

std::vector<Source> shim_sources() { return embedded_under("shim/"); }

void write_sources(const fs::path& folder, std::span<const Source> sources) {
  for (const Source& source : sources) {
    const fs::path path = folder / source.name;
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (error) {
      throw Error(fmt::format("cannot make the folder '{}': {}", path.parent_path().string(),
                              error.message()));
    }
    arch::write_file(path.string(), source.text, "RTL source");
  }
}

void write_design(const fs::path& folder, std::span<const Source> design) {
  write_sources(folder, design);
  std::string list;
  for (const Source& source : design) list += source.name + "\n";
  arch::write_file((folder / kFileList).string(), list, "file list");
}

}  // namespace tilery::rtl
