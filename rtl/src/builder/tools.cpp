#include "builder/tools.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <sstream>
#include <systemc>
#include <utility>
#include <vector>

#include "builder/process.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::rtl {
namespace {

namespace fs = std::filesystem;

constexpr std::pair kOldestVerilator{5, 6};
constexpr std::pair kFirstVerilatorWithoutLz4{5, 50};  // earlier ones bring their own copy

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? otherwise : value;
}

std::string find_program(const char* name) {
  std::istringstream folders(variable("PATH", "/usr/bin:/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code ignored;
    const fs::path path = fs::absolute(fs::path(folder) / name, ignored);
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

/// The first line of `--version`. Remembered, as asking takes longer than loading a cached model.
std::string version_of(const std::string& program) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, fs::file_time_type>, std::string> known;
  const std::lock_guard lock(mutex);
  std::error_code ignored;
  std::string& version = known[{program, fs::last_write_time(program, ignored)}];
  if (version.empty()) {
    const Outcome outcome = run({program, "--version"});
    if (!outcome.succeeded) {
      throw Error(fmt::format("'{} --version' failed: {}", program, outcome.output));
    }
    // Perl may complain of the locale first.
    const size_t named = outcome.output.find("Verilator ");
    const size_t begin = named == std::string::npos ? 0 : named;
    version = outcome.output.substr(begin, outcome.output.find('\n', begin) - begin);
  }
  return version;
}

/// {0, 0} if the text is not Verilator's.
std::pair<int, int> verilator_release(const std::string& version) {
  std::istringstream words(version);
  std::string name;
  std::pair found{0, 0};
  char point = 0;
  words >> name >> found.first >> point >> found.second;
  return name == "Verilator" ? found : std::pair{0, 0};
}

void check_verilator(const std::string& program, const std::string& version) {
  if (verilator_release(version) >= kOldestVerilator) return;
  throw Error(fmt::format("the target 'rtl' needs Verilator {}.{:03} or later, but '{}' is '{}'",
                          kOldestVerilator.first, kOldestVerilator.second, program, version));
}

std::string running_systemc() {
  Dl_info info{};
  if (dladdr(sc_core::sc_release(), &info) == 0 ||
      !fs::path(info.dli_fname).filename().string().starts_with("libsystemc")) {
    throw Error("the target 'rtl' needs Tilery to be linked with SystemC as a shared library");
  }
  return fs::absolute(info.dli_fname);
}

bool has_header(const std::string& compiler, const char* header) {
  return run({compiler, "-E", "-x", "c++", "-include", header, "/dev/null"}).succeeded;
}

}  // namespace

Tools find_tools(bool for_waves) {
  Tools tools{
      .verilator = find_program("verilator"),
      .make = find_program("make"),
      .compiler = find_program("g++"),
      .ccache = find_program("ccache"),
      .systemc_headers = fs::absolute(variable("SYSTEMC_INCLUDE", TILERY_SYSTEMC_INCLUDE_DIR)),
      .systemc_library = running_systemc()};
  if (tools.compiler.empty()) tools.compiler = find_program("clang++");

  std::vector<std::string> missing;
  std::vector<std::string> packages;
  const auto need = [&](bool found, std::string what, const char* package) {
    if (found) return;
    missing.push_back(std::move(what));
    packages.emplace_back(package);
  };
  std::error_code ignored;
  need(!tools.verilator.empty(), "verilator on the PATH", "verilator");
  need(!tools.make.empty(), "make on the PATH", "make");
  need(!tools.compiler.empty(), "g++ or clang++ on the PATH", "g++");
  need(fs::exists(fs::path(tools.systemc_headers) / "systemc.h", ignored),
       fmt::format("SystemC's headers in '{}' (or set SYSTEMC_INCLUDE)", tools.systemc_headers),
       "libsystemc-dev");
  const std::string verilator = tools.verilator.empty() ? "" : version_of(tools.verilator);
  if (for_waves && !tools.compiler.empty()) {
    need(has_header(tools.compiler, "zlib.h"), "zlib.h, for waves", "zlib1g-dev");
    if (verilator_release(verilator) >= kFirstVerilatorWithoutLz4) {
      need(has_header(tools.compiler, "lz4.h"), "lz4.h, for waves", "liblz4-dev");
    }
  }
  if (!missing.empty()) {
    throw Error(
        fmt::format("the target 'rtl' cannot find {}. On Debian or Ubuntu, run:\n"
                    "  sudo apt-get install {}",
                    fmt::join(missing, ", nor "), fmt::join(packages, " ")));
  }

  check_verilator(tools.verilator, verilator);
  tools.versions = fmt::format("{}\n{}\n{}\n{}", verilator, version_of(tools.compiler),
                               sc_core::sc_version(), tools.systemc_library);
  return tools;
}

}  // namespace tilery::rtl
