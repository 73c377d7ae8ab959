#include "builder/builder.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "builder/cache.hpp"
#include "builder/process.hpp"
#include "builder/sources.hpp"
#include "builder/tools.hpp"
#include "tilery/arch/cache.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::rtl {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// Warnings are for lint: a newer Verilator's must not stop a user's build.
Words verilator_flags(bool traced) {
  Words flags = {"--sc",
                 "--top-module",
                 "tilery_core",
                 "--Mdir",
                 ".",
                 "--no-timing",
                 "--timescale-override",
                 "1ps/1ps",  // SystemC's resolution
                 "-Wno-fatal",
                 "-Wno-lint",
                 "-Wno-style",
                 "--x-assign",
                 "fast",
                 "--x-initial",
                 "unique",
                 "--assert",
                 "--output-split",
                 "60000",
                 "--output-split-cfuncs",
                 "2000"};
  if (traced) flags.insert(flags.end(), {"--trace-fst", "--trace-structs"});
  return flags;
}

int jobs() {
  constexpr int kMax = 16;  // each may take a gigabyte
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::min(CPU_COUNT(&allowed), kMax);
}

/// The lines that name errors or, if none does, the last ones.
std::string first_errors(const std::string& output) {
  constexpr size_t kLines = 5;
  constexpr size_t kColumns = 300;
  Words errors;
  Words last;
  std::istringstream lines(output);
  for (std::string line; errors.size() < kLines && std::getline(lines, line);) {
    const bool is_error = line.starts_with("%Error") || line.find("error:") != std::string::npos;
    (is_error ? errors : last).push_back(line.substr(0, kColumns));
    if (last.size() > kLines) last.erase(last.begin());
  }
  std::string text;
  for (const std::string& line : errors.empty() ? last : errors) text += "\n  " + line;
  return text;
}

class Builder {
 public:
  Builder(const arch::ChipSpec& chip, const Options& options)
      : progress_(options.progress),
        tools_(find_tools(!options.waves.empty())),
        flags_(verilator_flags(!options.waves.empty())),
        design_(design_sources(chip, options.sources)),
        shim_(shim_sources()) {
    uint64_t key = arch::hash(tools_.versions);
    for (const std::string& flag : flags_) key = arch::hash(flag, key);
    for (const auto* sources : {&design_, &shim_}) {
      for (const auto& [name, text] : *sources) key = arch::hash(text, arch::hash(name, key));
    }
    key_ = fmt::format("{:016x}", key);
  }

  fs::path get() {
    return find_or_build(
        key_, [&](const fs::path& scratch) { return build(scratch); }, [&] { poll(); });
  }

 private:
  fs::path build(const fs::path& scratch) {
    scratch_ = scratch;
    write_sources(scratch, design_);
    write_sources(scratch, shim_);
    Words verilate = flags_;
    verilate.insert(verilate.begin(), tools_.verilator);
    for (const Source& source : design_) verilate.push_back(source.name);
    step(verilate);

    // Make cannot handle a space in a path, so it sees the machine only through these links.
    link(tools_.systemc_headers, "systemc");
    link(tools_.systemc_library, "libsystemc.so");
    files_ = std::strtol(step(make("count")).c_str(), nullptr, 10);
    step(make("model.so"));
    poll();
    return scratch / "model.so";
  }

  [[nodiscard]] Words make(const char* goal) const {
    const auto name = [](const fs::path& program) { return program.filename().string(); };
    return {tools_.make,
            "-s",
            "-f",
            "model.mk",
            fmt::format("-j{}", jobs()),
            "CURDIR=.",
            "CXX=" + name(tools_.compiler),
            "OBJCACHE=" + name(tools_.ccache),
            fmt::format("SC_CPLUSPLUS={}L", SC_CPLUSPLUS),
            goal};
  }

  void link(const fs::path& target, const char* name) const {
    std::error_code error;
    fs::create_symlink(target, scratch_ / name, error);
    if (error)
      throw Error(fmt::format("cannot link to '{}' from '{}': {}", target.string(),
                              scratch_.string(), error.message()));
  }

  std::string step(const Words& command) {
    Outcome outcome =
        run(command, scratch_, {"SYSTEMC_INCLUDE=systemc", "SYSTEMC_LIBDIR=."}, [&] { poll(); });
    log_ += "$";
    for (const std::string& word : command) log_ += " " + word;
    log_ += "\n" + outcome.output;
    if (outcome.succeeded) return std::move(outcome.output);

    const std::string path = cache_folder() / (key_ + ".log");
    arch::write_file(path, log_, "log of a failed build");
    throw Error(fmt::format("building the RTL failed in {}; the log is '{}'{}",
                            fs::path(command[0]).filename().string(), path,
                            first_errors(outcome.output)));
  }

  void poll() const {
    if (!progress_) return;
    int64_t done = 0;
    std::error_code error;
    for (fs::directory_iterator file(scratch_, error); !error && file != end(file);
         file.increment(error)) {
      done += file->path().extension() == ".o" ? 1 : 0;
    }
    if (!progress_("build RTL", std::min(done, files_), files_)) throw Cancelled();
  }

  const Progress& progress_;
  Tools tools_;
  Words flags_;
  std::vector<Source> design_;
  std::vector<Source> shim_;
  std::string key_;

  fs::path scratch_;
  int64_t files_ = 0;
  std::string log_;
};

}  // namespace

fs::path build_model(const arch::ChipSpec& chip, const Options& options) {
  return Builder(chip, options).get();
}

}  // namespace tilery::rtl
