#include "compiling/planning.hpp"

#include <algorithm>
#include <cmath>
#include <exception>
#include <set>
#include <span>
#include <utility>

#include "compiling/dry_run.hpp"
#include "tilery/compiler/planner.hpp"

namespace tilery::compiling {
namespace {

// The collectives' formulas are still in a corrected prediction.
constexpr double kCorrectedError = 1.25;
constexpr size_t kMaxSimulated = 8;
// The report lists no more.
constexpr size_t kMaxListed = 8;

Report steady_launch(const Chip& chip, Executable executable, const Progress& progress) {
  executable.setup = {};
  const DeviceOptions options{.trace_name = "", .long_launch_bytes = 0};
  return dry_run(chip, std::move(executable), options, progress);
}

/// Corrects the contenders' predictions, and leaves only those that are still close and quick to
/// simulate, or else the best.
void correct_by_samples(compiler::Ranking& ranking, const Chip& chip,
                        const compiler::Tuning& tuning) {
  std::set<Plan> failed;
  const std::string all = std::to_string(chip.spec().shared_sram.size);
  for (size_t i = 0; i < ranking.samples.size(); ++i) {
    const compiler::ShareSample& sample = ranking.samples[i];
    const Chip own = sample.keeps_weights || !chip.spec().has_dram()
                         ? chip
                         : chip.replace({{"shared_sram.reserved", all + " B"}});
    try {
      Executable executable = compiler::compile(sample.graph, own, tuning).executable;
      const auto cycles =
          static_cast<double>(steady_launch(own, std::move(executable), tuning.progress).cycles());
      ranking.plans[i].predicted +=
          std::llround(sample.stands_for * (cycles / sample.predicted - 1));
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {
      failed.insert(ranking.plans[i].plan);  // which will say why, if it is compiled after all
    }
  }
  std::ranges::stable_sort(
      std::span(ranking.plans).first(ranking.contenders), {}, [&](const PlanCost& each) {
        return std::pair(
            failed.contains(each.plan),
            compiler::with_price_of_chips(static_cast<double>(each.predicted), each.plan));
      });
  const double close = kCorrectedError * static_cast<double>(ranking.plans[0].predicted);
  std::vector<Plan> near;
  while (near.size() < ranking.contenders &&
         static_cast<double>(ranking.plans[near.size()].predicted) <= std::max(close, 0.0)) {
    near.push_back(ranking.plans[near.size()].plan);
  }
  const std::vector<PlanCost> sorted = ranking.plans;
  std::ranges::transform(compiler::kinds_in_turn(near), ranking.plans.begin(),
                         [&](size_t i) { return sorted[i]; });
  ranking.contenders =
      std::clamp<size_t>(near.size(), 1, std::min(ranking.affordable, kMaxSimulated));
}

}  // namespace

compiler::Compilation compile_best_plan(const Graph& graph, const Chip& chip,
                                        compiler::Tuning tuning) {
  if (tuning.num_chips == 1) return compiler::compile(graph, chip, tuning);
  compiler::Ranking ranking = compiler::rank_plans(graph, chip, tuning);
  const Progress waiting = [&](std::string_view /*phase*/, int64_t /*done*/, int64_t /*total*/) {
    return !tuning.progress || tuning.progress("compile", 0, 1);
  };
  if (!ranking.samples.empty()) {
    correct_by_samples(ranking, chip, {.progress = waiting, .pack_weights = tuning.pack_weights});
  }
  std::vector<PlanCost>& plans = ranking.plans;
  const size_t contenders = ranking.contenders;

  // Pins and timed mappings are for the winner alone.
  compiler::Tuning trial{.progress = contenders > 1 ? waiting : tuning.progress,
                         .pack_weights = tuning.pack_weights,
                         .num_chips = tuning.num_chips,
                         .placements = tuning.placements};
  const auto rank = [](const PlanCost& each) {
    return compiler::with_price_of_chips(static_cast<double>(each.simulated), each.plan);
  };
  std::optional<compiler::Compilation> best;
  size_t winner = 0;
  std::exception_ptr first_failure;
  for (size_t i = 0; i < plans.size() && (i < contenders || !best); ++i) {
    trial.plan = plans[i].plan;
    try {
      compiler::Compilation compiled = compiler::compile(graph, chip, trial);
      if (contenders > 1) {
        const Report report = steady_launch(chip, compiled.executable, waiting);
        plans[i].simulated = std::max<int64_t>(report.cycles() + report.transfer_cycles, 1);
      }
      if (best && rank(plans[i]) >= rank(plans[winner])) continue;
      best = std::move(compiled);
      winner = i;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {
      // The estimate cannot see all that a plan needs of a chip's memories.
      if (!first_failure) first_failure = std::current_exception();
      if (!best && i + 1 == plans.size() && ranking.last_resort) {
        plans.push_back(*ranking.last_resort);
        ranking.last_resort.reset();
      }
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
  plans.resize(std::min(plans.size(), kMaxListed));
  best->executable.weighed = std::move(plans);
  return std::move(*best);
}

}  // namespace tilery::compiling
