#include "compiling/planning.hpp"

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>

#include "compiling/dry_run.hpp"
#include "tilery/compiler/planner.hpp"

namespace tilery::compiling {
namespace {

/// Of a launch in a steady state, with its transfers.
int64_t steady_cycles(const Chip& chip, Executable executable, const Progress& progress) {
  executable.setup = {};
  const DeviceOptions options{.trace_name = "", .samples_layers = true};
  const Report report = dry_run(chip, std::move(executable), options, progress);
  return std::max<int64_t>(report.cycles() + report.transfer_cycles, 1);
}

}  // namespace

compiler::Compilation compile_best_plan(const Graph& graph, const Chip& chip,
                                        compiler::Tuning tuning) {
  if (tuning.num_chips == 1) return compiler::compile(graph, chip, tuning);
  auto [plans, contenders] = compiler::rank_plans(graph, chip, tuning);

  // Pins and timed mappings are for the winner alone.
  const Progress waiting = [&](std::string_view /*phase*/, int64_t /*done*/, int64_t /*total*/) {
    return !tuning.progress || tuning.progress("compile", 0, 1);
  };
  compiler::Tuning trial{.progress = contenders > 1 ? waiting : tuning.progress,
                         .pack_weights = tuning.pack_weights,
                         .num_chips = tuning.num_chips,
                         .placements = tuning.placements};
  std::optional<compiler::Compilation> best;
  size_t winner = 0;
  std::exception_ptr first_failure;
  for (size_t i = 0; i < plans.size() && (i < contenders || !best); ++i) {
    trial.plan = plans[i].plan;
    try {
      compiler::Compilation compiled = compiler::compile(graph, chip, trial);
      if (contenders > 1) plans[i].simulated = steady_cycles(chip, compiled.executable, waiting);
      if (best && plans[i].simulated >= plans[winner].simulated) continue;
      best = std::move(compiled);
      winner = i;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {
      // The estimate cannot see all that a plan needs of a chip's memories.
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  if (!best) std::rethrow_exception(first_failure);
  if (tuning.timer || !tuning.pins.empty()) {
    tuning.plan = plans[winner].plan;
    best = compiler::compile(graph, chip, tuning);
  }
  std::swap(plans[0], plans[winner]);
  std::stable_sort(plans.begin() + 1, plans.end(), [](const PlanCost& a, const PlanCost& b) {
    return std::tuple(a.simulated == 0, a.simulated, a.predicted) <
           std::tuple(b.simulated == 0, b.simulated, b.predicted);
  });
  best->executable.weighed = std::move(plans);
  return std::move(*best);
}

}  // namespace tilery::compiling
