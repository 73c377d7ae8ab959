#include "tilery/rtl/rtl.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "builder/builder.hpp"
#include "builder/cache.hpp"
#include "builder/sources.hpp"
#include "builder/tools.hpp"
#include "rtl_core.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::rtl {
namespace {

namespace fs = std::filesystem;

/// Past these, a build takes many minutes or a run too much of the host. docs/rtl.md lists them.
void check_size(const arch::ChipSpec& chip) {
  constexpr int64_t kMiB = 1 << 20;
  const auto limit = [&](const char* what, int64_t value, int64_t most, const char* unit = "") {
    if (value <= most) return;
    throw Error(
        fmt::format("the chip '{}' is too large for the target 'rtl': {} is {}{}, and the "
                    "most is {}{}; use the target 'sim', or a smaller chip",
                    chip.name, what, value, unit, most, unit));
  };
  const arch::ChipSpec::Core& core = chip.core;
  const int64_t memory = core.count * (core.scratchpad.size + core.accumulators.size);
  limit("core.matrix.count x rows x columns",
        core.matrix.count * core.matrix.rows * core.matrix.columns, 4096);
  limit("core.matrix.rows", core.matrix.rows, 128);
  limit("core.matrix.count x columns", core.matrix.count * core.matrix.columns, 128);
  limit("core.vector.lanes", core.vector.lanes, 128);
  limit("core.scratchpad.banks", core.scratchpad.banks, 64);
  limit("core.scratchpad.banks x bank_width", chip.scratchpad_width(), 512, " B/cycle");
  limit("core.requests_in_flight", core.requests_in_flight, 512);
  limit("network.port_width", chip.network.port_width, kWidestPort, " B/cycle");
  limit("core.count", core.count, 64);
  limit("the size of all scratchpads and accumulators", (memory + kMiB - 1) / kMiB, 1024, " MiB");
}

std::string waves_of(const arch::ChipSpec& chip, const std::string& waves, int core) {
  if (waves.empty()) return {};
  fs::path path = fs::absolute(waves);
  if (chip.core.count == 1) return path;
  return path.replace_extension(fmt::format(".core{}{}", core, path.extension().string()));
}

void check_request(const arch::ChipSpec& chip, const Options& options) {
  if (options.platform.timing_only) {
    throw Error("the target 'rtl' always computes values, so it cannot be timing-only; use 'sim'");
  }
  if (options.platform.chips != 1) {
    throw Error(
        fmt::format("the target 'rtl' is one chip, not {}; use 'sim'", options.platform.chips));
  }
  check_size(chip);
  for (int core = 0; core < chip.core.count && !options.waves.empty(); ++core) {
    arch::check_writable(waves_of(chip, options.waves, core), "waves");
  }
}

/// Never unloaded: SystemC and the host's threads keep pointers into it.
MakeModel& load(const fs::path& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const symbol = library == nullptr ? nullptr : dlsym(library, kMakeModelSymbol);
  if (symbol == nullptr) throw Error(fmt::format("cannot load the built RTL: {}", dlerror()));
  return *reinterpret_cast<MakeModel*>(symbol);
}

}  // namespace

void check(const Chip& chip, const Options& options) {
  check_request(chip.spec(), options);
  find_tools(!options.waves.empty());
  design_sources(chip.spec(), options.sources);
  cache_folder();
}

std::unique_ptr<arch::Bus> open(const Chip& chip, const Options& options) {
  check_request(chip.spec(), options);
  MakeModel& make_model = load(build_model(chip.spec(), options));
  return simulator::open_platform(
      chip, options.platform, [&](const char* name, const simulator::CoreAdapter& adapter) {
        return std::make_unique<RtlCore>(name, adapter, make_model, options.stall_seed,
                                         options.register_seed,
                                         waves_of(adapter.chip, options.waves, adapter.number));
      });
}

}  // namespace tilery::rtl
