#include "tilery/compiler/compile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "choice/chooser.hpp"
#include "codegen/assemble.hpp"
#include "codegen/memory_plan.hpp"
#include "expand/expand.hpp"
#include "fusion/fuse.hpp"
#include "tilery/arch/error.hpp"

namespace tilery {
namespace compiler {
namespace {

/// An executable with the graph's tensors and no code.
Executable interface_of(const Graph& graph, const Chip& chip) {
  Executable executable = Executable::interface_of(graph);
  executable.stamp = chip.stamp();
  return executable;
}

bool fits(const Executable& executable, const Chip& chip) {
  return executable.dram_bytes() <= chip.spec().dram.capacity;
}

void require_fit(const Executable& executable, const Chip& chip) {
  if (fits(executable, chip)) return;
  const int64_t needed = executable.dram_bytes();
  const int64_t available = chip.spec().dram.capacity;
  throw Error(fmt::format(
      "the model does not fit the DRAM of '{}': it needs {} bytes ({:.2f} GiB) and {} bytes "
      "({:.2f} GiB) are available; raise dram.capacity or use a smaller type or batch",
      chip.name(), needed, static_cast<double>(needed) / 0x1p30, available,
      static_cast<double>(available) / 0x1p30));
}

class Compiler {
 public:
  Compiler(Expansion expansion, const Chip& chip, const Progress& progress)
      : graph_(std::move(expansion.graph)),
        chip_(chip),
        progress_(progress),
        forced_(std::move(expansion.stored)) {}

  /// Completes an executable that has only its tensors.
  Executable run(Executable executable, bool pack_weights) {
    Schedule schedule;
    std::vector<Phases> kernels;
    do {
      schedule = fuse(graph_, chip_.spec(), forced_);
      executable.workspace_bytes = place_intermediates(schedule, chip_.spec());
    } while (!map_all(schedule, pack_weights, kernels));

    assemble(kernels, schedule.buffers, chip_.spec(), executable,
             [this](size_t done, size_t total) { report("encode", done, total); });
    return executable;
  }

 private:
  void report(std::string_view phase, size_t done, size_t total) const {
    if (progress_ && !progress_(phase, static_cast<int64_t>(done), static_cast<int64_t>(total))) {
      throw Cancelled();
    }
  }

  /// False if a fused kernel was too much for a core. Its nodes are then kept apart from now on.
  bool map_all(Schedule& schedule, bool pack_weights, std::vector<Phases>& kernels) {
    kernels.clear();
    Chooser chooser(schedule.buffers, chip_.spec(), pack_weights);
    std::set<int> apart = forced_;
    for (size_t i = 0; i < schedule.kernels.size(); ++i) {
      report("compile", i, schedule.kernels.size());
      const Kernel& kernel = schedule.kernels[i];
      if (!kernels.emplace_back(chooser.choose(kernel)).empty()) continue;
      if (std::ranges::includes(forced_, kernel.nodes)) {
        throw Error(fmt::format("no tile of the {} in '{}' fits a core of '{}'", kernel.kind(),
                                kernel.source, chip_.name()));
      }
      apart.insert(kernel.nodes.begin(), kernel.nodes.end());
    }
    return std::exchange(forced_, apart).size() == apart.size();
  }

  Graph graph_;
  const Chip& chip_;
  const Progress& progress_;
  std::set<int> forced_;
};

}  // namespace
}  // namespace compiler

Executable compile(const Graph& graph, const Chip& chip, const CompileOptions& options) {
  const Executable interface = compiler::interface_of(graph, chip);
  compiler::require_fit(interface, chip);
  compiler::Compiler compiler(compiler::expand(graph), chip, options.progress);
  Executable executable = compiler.run(interface, true);
  // Packed weights are a second copy, which is worth having only while there is room.
  if (!compiler::fits(executable, chip)) executable = compiler.run(interface, false);
  compiler::require_fit(executable, chip);
  return executable;
}

}  // namespace tilery
