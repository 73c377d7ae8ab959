// Plans are priced in the order of a lower bound on their time, until that passes the best.
#include "tilery/compiler/planner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "kernel/bracket.hpp"
#include "partition/alone.hpp"
#include "partition/estimate.hpp"
#include "partition/outline.hpp"
#include "partition/plan_space.hpp"
#include "partition/shard.hpp"
#include "price/price.hpp"
#include "roll/layer_loops.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/link_topology.hpp"

namespace tilery::compiler {
namespace {

// The estimate may be out by these shares of a plan's time, and of its kernels' and links' latency.
constexpr double kRateError = 0.07;
constexpr double kLatencyError = 0.3;
constexpr size_t kMaxContenders = 24;
// Launches that take as long as reading so many bytes take the simulator a few seconds.
constexpr double kAffordableBytes = 4e9;
constexpr size_t kRunnersUp = 3;
// A plan must gain this much for each doubling of its chips.
constexpr double kPriceOfChips = 0.003;

struct Priced {
  Plan plan;
  double cycles = 0;
  int64_t bytes = 0;     ///< on each chip
  double computing = 0;  ///< those of its cycles that are no collective's or transfer's
  bool keeps_weights = false;
  double error = 0;                    ///< that its cycles may have
  std::shared_ptr<const Graph> share;  ///< each chip's graph, while it may be a contender

  [[nodiscard]] double rank() const { return with_price_of_chips(cycles, plan); }
};

class PlanPricer {
 public:
  PlanPricer(const Outline& outline, const arch::ChipSpec& chip, const Placements& given)
      : outline_(outline), chip_(chip), given_(given), interface_(outline.interface()) {
    const Prepared& alone = *prepared({.microbatches = 1});
    alone_ = estimate({alone.graph, alone.runs()}, chip);
    const double launch = std::max(estimate({alone.graph, {}}, chip).total, 1.0);
    affordable_ = static_cast<size_t>(memory_cycles(kAffordableBytes, chip) / launch);
    for (const Executable::Tensor& input : interface_.inputs) {
      weights_ += input.is_weight ? real(input.bytes_on_chip()) : 0;
    }
  }

  /// No more than `price` gives, unless its cost is not what its chips do.
  [[nodiscard]] double bound(const Plan& plan) const {
    const double stage = real(plan.working_chips() / plan.pp);
    const double turns = real(plan.microbatches + plan.pp - 1) / real(plan.pp);
    const double shared = turns / real(plan.microbatches) / stage;
    const bool may_stay =
        weights_ / real(plan.tp * plan.pp * plan.ep) <= real(chip_.shared_sram.size);
    const double reads = alone_.weights / real(plan.tp) * turns + alone_.other_reads * shared;
    return alone_.fixed * turns + std::max(alone_.arithmetic * shared, may_stay ? 0 : reads);
  }
  [[nodiscard]] bool may_fit(const Plan& plan) const {
    return weights_ / real(plan.working_chips()) <= real(chip_.memory_capacity());
  }
  [[nodiscard]] bool allows(const Plan& plan) { return prepared(plan) != nullptr; }

  /// For each way to settle its `kv_copies`, if that is open.
  std::vector<Priced> price(Plan plan) {
    const bool is_open = plan.kv_copies == 0;
    if (is_open) plan.kv_copies = 1;
    int64_t scarce_units = 0;
    std::vector<Priced> found = {price(plan, scarce_units)};
    std::set<int64_t> others;
    if (scarce_units > 0) others.insert(plan.tp / std::gcd(scarce_units, plan.tp));
    // Tensors that lie on the chips show the digits of the plan that put them there.
    for (const std::optional<Placement>& placement : given_) {
      for (const Split& split : placement ? placement->splits : std::vector<Split>()) {
        if (plan.tp % split.stride == 0) others.insert(split.stride);
      }
    }
    for (const int64_t copies : is_open ? others : std::set<int64_t>()) {
      plan.kv_copies = copies;
      if (copies == 1) continue;
      const Priced other = price(plan, scarce_units);
      if (other.cycles != found[0].cycles) found.push_back(other);  // or else it is the same
    }
    return found;
  }

  [[nodiscard]] size_t affordable() const { return std::max<size_t>(affordable_, 1); }

  ShareSample sample(const Priced& priced) {
    Graph graph = priced.share
                      ? without_collectives(*priced.share)
                      : without_collectives(
                            divide(prepared(priced.plan)->graph, priced.plan, given_, chip_).graph);
    const double cycles = estimate({graph, {}, priced.keeps_weights}, chip_).total;
    return {std::move(graph), priced.keeps_weights, cycles + chip_.launch_latency * chip_.clock,
            priced.computing};
  }

 private:
  /// Null if the graph does not have the plan's pipeline.
  const Prepared* prepared(const Plan& plan) {
    if (plan.pp == 1) return outline_.estimated().get();
    const auto [entry, is_new] =
        prepared_.try_emplace({plan.pp, plan.microbatches, plan.working_chips()});
    if (!is_new) return entry->second.get();
    const auto [stages, is_first] = stages_.try_emplace(plan.pp);
    if (is_first) stages->second = find_stages(outline_.whole(), plan.pp);
    const auto& found = stages->second;
    if (const auto staged =
            found ? pipeline(outline_.whole(), *found, plan, chip_) : std::nullopt) {
      entry->second =
          std::make_unique<Prepared>(*staged, shorten_layers(staged->graph, {}, kEstimatedLayers));
    }
    return entry->second.get();
  }

  Priced price(const Plan& plan, int64_t& scarce_units) {
    const Prepared& stage = *prepared(plan);
    Division division = divide(stage.graph, plan, given_, chip_);
    scarce_units = division.scarce_units;
    Executable placed = interface_;
    placed.plan = plan;
    try {
      place_tensors(stage, division, placed);
    } catch (const IrregularLayers&) {  // NOLINT(bugprone-empty-catch)
      // The compiler will write them out, and only this count of their bytes is too high.
    }
    placed.workspace_bytes = largest_activations(division.graph);

    double weights = 0;
    double transferred = 0;
    for (size_t i = 0; i < placed.inputs.size(); ++i) {
      const Executable::Tensor& input = placed.inputs[i];
      const double bytes = input.stands_for < 0 ? real(input.bytes_on_chip()) : 0;
      const bool lies = i < given_.size() && given_[i];
      weights += input.is_weight ? bytes : 0;
      if (lies && given_[i] != input.placement) transferred += 2 * bytes;
      if (!lies && !input.is_weight && !input.is_updated) transferred += bytes;
    }
    for (const Executable::Tensor& output : placed.outputs) {
      transferred += output.stands_for < 0 ? real(output.bytes_on_chip()) : 0;
    }
    const bool stay = weights + real(placed.workspace_bytes) <=
                      real(chip_.shared_sram.size - chip_.shared_sram.reserved);
    const Estimate launch = estimate({division.graph, stage.runs(), stay}, chip_);
    const double seconds = transferred / chip_.host_link.bandwidth + chip_.launch_latency;
    return {plan,
            launch.total + seconds * chip_.clock,
            placed.dram_bytes(),
            launch.total - launch.links,
            stay,
            kRateError * launch.total + kLatencyError * (launch.fixed + launch.links),
            std::make_shared<const Graph>(std::move(division.graph))};
  }

  const Outline& outline_;
  const arch::ChipSpec& chip_;
  const Placements& given_;
  const Executable& interface_;
  Estimate alone_;
  double weights_ = 0;
  size_t affordable_ = 0;
  std::map<int64_t, std::optional<std::vector<PipelineStage>>> stages_;
  std::map<std::array<int64_t, 3>, std::unique_ptr<const Prepared>> prepared_;
};

/// The ways to settle a pinned plan. Stages that the graph does not have are left idle, and
/// microbatches that it does not have are one.
std::vector<Plan> plans_within(Plan pinned, PlanPricer& pricer) {
  std::vector<Plan> plans;
  const bool is_open = pinned.microbatches == 0 && pinned.pp > 1;
  for (const int64_t count : is_open ? microbatch_counts(pinned.pp)
                                     : std::vector{std::max<int64_t>(pinned.microbatches, 1)}) {
    pinned.microbatches = count;
    if (pricer.allows(pinned)) plans.push_back(pinned);
  }
  if (!plans.empty()) return plans;
  pinned.microbatches = 1;
  if (!pricer.allows(pinned)) {
    pinned.idle += pinned.working_chips() - pinned.working_chips() / pinned.pp;
    pinned.pp = 1;
  }
  return {pinned};
}

/// `priced` has the best first. A winner among fewer chips stays a contender until the estimate is
/// sure of a better one. `smallest` comes last, in case the others do not fit after all.
Ranking choose_contenders(const std::vector<Priced>& priced, const Priced& smallest,
                          PlanPricer& pricer) {
  std::vector<Plan> close;
  for (const Priced& each : priced) {
    if (each.rank() <= priced[0].rank() + priced[0].error) close.push_back(each.plan);
  }
  std::vector<size_t> listed = kinds_in_turn(close);
  listed.resize(std::min(listed.size(), kMaxContenders));
  Ranking ranking{.contenders = listed.size(), .affordable = pricer.affordable()};
  while (listed.size() < std::min(kRunnersUp + 1, priced.size())) listed.push_back(listed.size());
  for (const size_t i : listed) {
    if (ranking.contenders > 1 && ranking.plans.size() < ranking.contenders) {
      ranking.samples.push_back(pricer.sample(priced[i]));
    }
    ranking.plans.push_back({priced[i].plan, std::llround(priced[i].cycles)});
  }
  if (std::ranges::count(ranking.plans, smallest.plan, &PlanCost::plan) == 0) {
    ranking.last_resort = {smallest.plan, std::llround(smallest.cycles)};
  }
  return ranking;
}

}  // namespace

double with_price_of_chips(double cycles, const Plan& plan) {
  return cycles * (1 + kPriceOfChips * std::log2(real(plan.working_chips())));
}

std::vector<size_t> kinds_in_turn(const std::vector<Plan>& plans) {
  std::map<std::array<int64_t, 4>, size_t> seen;
  std::vector<size_t> turns;
  turns.reserve(plans.size());
  for (const Plan& plan : plans) turns.push_back(seen[{plan.dp, plan.cp, plan.pp, plan.ep > 1}]++);
  std::vector<size_t> order(plans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return turns[i]; });
  return order;
}

Ranking rank_plans(const Graph& graph, const Chip& chip, const Tuning& tuning) {
  arch::check_wiring(chip.spec(), tuning.num_chips);
  const Outline outline(graph);
  PlanPricer pricer(outline, chip.spec(), tuning.placements);
  std::vector<Plan> plans = tuning.plan ? plans_within(*tuning.plan, pricer)
                                        : plan_space(outline.whole(), tuning.num_chips);
  std::ranges::stable_sort(plans, {}, [&](const Plan& plan) { return pricer.bound(plan); });

  const int64_t capacity = chip.spec().memory_capacity();
  std::vector<Priced> priced;
  std::optional<Priced> smallest;
  double best = INFINITY;
  const auto weigh = [&](const Plan& plan) {
    for (const Priced& each : pricer.price(plan)) {
      if (!smallest || each.bytes < smallest->bytes) smallest = each;
      if (each.bytes > capacity) continue;
      priced.push_back(each);
      best = std::min(best, each.cycles + each.error);
    }
    for (Priced& each : priced) {
      if (each.cycles > best) each.share.reset();
    }
  };
  for (const Plan& plan : plans) {
    if (priced.size() > kRunnersUp && pricer.bound(plan) > best) break;
    if (tuning.progress && !tuning.progress("compile", &plan - plans.data(), std::ssize(plans))) {
      throw Cancelled();
    }
    if ((tuning.plan || pricer.may_fit(plan)) && pricer.allows(plan)) weigh(plan);
  }
  // The compiler says by how much a model does not fit, with every chip's help.
  if (priced.empty() && !tuning.plan) weigh({.tp = tuning.num_chips, .microbatches = 1});
  if (priced.empty()) priced = {present(smallest)};
  std::ranges::stable_sort(priced, {}, &Priced::rank);
  return choose_contenders(priced, present(smallest), pricer);
}

}  // namespace tilery::compiler
