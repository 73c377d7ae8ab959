// Finding the kernel that was asked for.
#include "compiling/explanation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiling/chip_compiler.hpp"
#include "report/format.hpp"
#include "tilery/compiler/roll.hpp"

namespace tilery::compiling {
namespace {

constexpr size_t kSuggestions = 8;

struct Entry {
  size_t launch;
  size_t number;
  std::string name;  ///< with its launch's number, if there are several
  const Report::Kernel* kernel;
};

std::vector<Entry> list_entries(const std::vector<Launched>& launches) {
  std::vector<Entry> entries;
  for (size_t launch = 0; launch < launches.size(); ++launch) {
    const std::vector<Report::Kernel>& kernels = launches[launch].report.kernels;
    const std::string prefix = launches.size() > 1 ? fmt::format("{}:", launch + 1) : "";
    for (size_t i = 0; i < kernels.size(); ++i) {
      entries.push_back({launch, i, prefix + kernels[i].name, &kernels[i]});
    }
  }
  return entries;
}

/// Suggests first the kernels of a module of that name, or with that number, then the costliest.
[[noreturn]] void fail_to_find(const std::string& wanted, std::vector<Entry> entries) {
  if (entries.empty()) {
    throw Error(fmt::format("there is no kernel '{}': nothing ran on the chip", wanted));
  }
  const std::string number = wanted.substr(wanted.rfind('_') + 1);
  std::ranges::stable_sort(entries, std::greater(), [&](const Entry& entry) {
    const bool is_near = entry.kernel->source.find(wanted) != std::string::npos ||
                         std::to_string(entry.number) == number;
    return std::pair(is_near, entry.kernel->cycles());
  });
  std::string names;
  for (size_t i = 0; i < std::min(entries.size(), kSuggestions); ++i) {
    const std::string& source = entries[i].kernel->source;
    names += (i > 0 ? ", " : "") + entries[i].name + (source.empty() ? "" : " (" + source + ")");
  }
  throw Error(fmt::format("there is no kernel '{}'; the model has {}{} {}", wanted,
                          report::counted(std::ssize(entries), "kernel", "kernels"),
                          entries.size() > kSuggestions ? ", such as" : ":", names));
}

/// Its own, and a chain's for the two kernels that it stands for.
std::vector<std::string> names_of(const std::string& name) {
  if (!name.starts_with("chain_")) return {name};
  const int64_t first = std::stoll(name.substr(name.find('_') + 1));
  std::vector<std::string> names = {name};
  for (const char* kind : {"contract", "reduce", "map", "scan"}) {
    for (const int64_t number : {first, first + 1})
      names.push_back(fmt::format("{}_{}", kind, number));
  }
  return names;
}

Report::Kernel mean_iteration(Report::Kernel kernel) {
  const int64_t runs = std::max<int64_t>(kernel.runs, 1);
  kernel.flops /= runs;
  for (auto& count : kernel.counters.values) count /= runs;
  return kernel;
}

/// For tensors that the compiler took to be in DRAM, and that the runtime had in the shared SRAM.
void move_to_sram(int64_t bytes, compiler::KernelAccount& account) {
  if (bytes == 0) return;
  const double share = static_cast<double>(bytes) / static_cast<double>(account.min_dram_bytes);
  account.shared_sram_bytes += share * account.dram_bytes;
  account.dram_bytes *= 1 - share;
  account.min_shared_sram_bytes += bytes;
  account.min_dram_bytes -= bytes;
}

}  // namespace

Explanation Explanation::of(const std::string& kernel, const std::vector<Launched>& launches,
                            const Device& device, const Progress& progress) {
  const std::vector<Entry> entries = list_entries(launches);
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
    return std::ranges::any_of(names_of(entry.kernel->name), [&](const std::string& name) {
      return kernel == name || kernel == fmt::format("{}:{}", entry.launch + 1, name);
    });
  });
  if (found == entries.end()) fail_to_find(kernel, entries);

  const Launched& launch = launches[found->launch];
  compiler::Tuning tuning = tuning_for(device.chip(), device.compiler_settings().effort, progress);
  tuning.pack_weights = device.compiler_settings().pack_weights;
  tuning.num_chips = device.num_chips();
  if (!launch.report.plans.empty()) tuning.plan = launch.report.plans.front().plan;
  tuning.placements = launch.placements;
  // With every kernel pinned as it ran, only this one's candidates are simulated.
  const auto [id, section] = *compiler::MappingsFile::parse(launch.mappings, "").graphs.begin();
  tuning.pins = section.pins;
  const std::optional<compiler::Rolled> rolled = id == compiler::graph_id(*launch.graph)
                                                     ? std::nullopt
                                                     : compiler::form_for_loops(*launch.graph);
  compiler::KernelAccount account = compiler::account_for(rolled ? rolled->graph : *launch.graph,
                                                          device.chip(), tuning, found->number);
  const Report::Kernel ran = mean_iteration(*found->kernel);
  if (!device.chip().spec().has_dram()) {
    move_to_sram(account.min_dram_bytes, account);
    // The tile IR calls device memory DRAM.
    std::string& text = account.loop_nest;
    for (size_t at = 0; (at = text.find(" DRAM ", at)) != std::string::npos;) {
      text.replace(at, 6, " shared SRAM ");
    }
  } else if (launch.report.sram_weight_bytes > 0) {
    move_to_sram(account.weight_bytes, account);
  }
  // Keys that attention skipped at run time need not be read.
  if (ran.max_flops > 0) {
    const double visited = static_cast<double>(ran.flops) / static_cast<double>(ran.max_flops);
    for (int64_t* bytes : {&account.min_dram_bytes, &account.min_shared_sram_bytes}) {
      *bytes = static_cast<int64_t>(static_cast<double>(*bytes) * visited);
    }
  }
  return {.chip = device.chip(),
          .settings = device.compiler_settings(),
          .num_chips = launch.report.working_chips(),
          .launch = found->launch + 1,
          .launches = launches.size(),
          .is_first = found->number == 0,
          .kernel = ran,
          .bound = launch.report.bound(*found->kernel),
          .account = std::move(account)};
}

}  // namespace tilery::compiling
