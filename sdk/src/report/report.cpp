// What follows from a report's measurements, and how reports add up.
#include "tilery/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "report/plans.hpp"
#include "report/price.hpp"
#include "report/weighted_sum.hpp"
#include "tilery/arch/chip_setting.hpp"
#include "tilery/arch/error.hpp"

namespace tilery {
namespace {

using arch::Counter;

// A resource that is idle most of the time is not what holds a kernel back.
constexpr double kBoundShare = 0.5;

int64_t pin_bytes(const arch::Counters& counters) {
  return counters[Counter::dram_read_bytes] + counters[Counter::dram_write_bytes];
}

// Counters are summed over all units of a kind, so each is divided by how many could have worked.
// With 0 for `cores` or for `chips`, all that work could.
std::vector<Report::Utilisation> busy_shares(const Report& report, const arch::Counters& counters,
                                             int64_t cores, int64_t chips) {
  if (!report.chip) return {};
  const arch::ChipSpec& chip = *report.chip;
  if (chips == 0) chips = report.working_chips();
  if (cores == 0) cores = chip.core.count;
  std::vector<Report::Utilisation> shares;
  const auto add = [&](const char* name, int64_t busy, int64_t units) {
    if (units == 0) return;
    const double offered = static_cast<double>(counters[Counter::cycles]) *
                           static_cast<double>(units) * static_cast<double>(chips);
    shares.push_back({name, offered > 0 ? std::min(static_cast<double>(busy) / offered, 1.0) : 0});
  };
  add("matrix", counters[Counter::matrix_busy], cores);
  add("vector", counters[Counter::vector_busy], cores);
  add("load", counters[Counter::load_busy], cores);
  add("store", counters[Counter::store_busy], cores);
  add("sequencer", counters[Counter::sequencer_busy], cores);
  add("scratchpad", counters[Counter::scratchpad_busy], cores);
  add("network", std::max(counters[Counter::network_in_busy], counters[Counter::network_out_busy]),
      cores);
  add("shared_sram", counters[Counter::shared_sram_busy],
      chip.shared_sram.size > 0 ? chip.shared_sram.banks : 0);
  add("dram", counters[Counter::dram_busy], chip.dram.channels);
  add("link", counters[Counter::link_busy], chips > 1 ? chip.links.count : 0);
  return shares;
}

double to_seconds(int64_t cycles, const Report& report) {
  return report.chip ? static_cast<double>(cycles) / report.chip->clock : 0;
}

void check_addable(const Report& a, const Report& b) {
  if (a.target && b.target && a.target != b.target) {
    throw Error(fmt::format("cannot add a report of the target '{}' to one of '{}'",
                            to_string(*b.target), to_string(*a.target)));
  }
  if (!a.chip || !b.chip) return;
  if (a.chip != b.chip && arch::write_chip_json(*a.chip) != arch::write_chip_json(*b.chip)) {
    throw Error(fmt::format("cannot add reports of two different chips, named '{}' and '{}'",
                            a.chip->name, b.chip->name));
  }
  if (a.num_chips != b.num_chips) {
    throw Error(fmt::format("cannot add reports of different numbers of chips, {} and {}",
                            a.num_chips, b.num_chips));
  }
}

void add_new(std::vector<std::string>& list, const std::vector<std::string>& more) {
  for (const std::string& item : more) {
    if (std::ranges::find(list, item) == list.end()) list.push_back(item);
  }
}

// Look-alikes within one launch stay apart: the n-th of one report merges with the other's n-th.
void merge_kernels(std::vector<Report::Kernel>& sum, const std::vector<Report::Kernel>& more) {
  const auto identity = [](const Report::Kernel& kernel) {
    const int64_t flops = kernel.flops / std::max<int64_t>(kernel.launches, 1);
    return std::tuple(kernel.name, kernel.source, kernel.mapping, kernel.cores, kernel.chips,
                      kernel.matrix_type, kernel.max_flops > 0 ? kernel.max_flops : flops);
  };
  std::multimap<decltype(identity(sum.front())), size_t> unmatched;
  for (size_t i = 0; i < sum.size(); ++i) unmatched.emplace(identity(sum[i]), i);
  for (const Report::Kernel& kernel : more) {
    const auto [match, end] = unmatched.equal_range(identity(kernel));
    if (match == end) {
      sum.push_back(kernel);
      continue;
    }
    Report::Kernel& same = sum[match->second];
    same.launches += kernel.launches;
    same.flops += kernel.flops;
    same.counters += kernel.counters;
    unmatched.erase(match);
  }
}

bool is_worse(const Report::Check& a, const Report::Check& b) {
  if (a.passed() != b.passed()) return b.passed();
  return std::isnan(a.error) || a.error > b.error;
}

}  // namespace

int64_t Report::Kernel::dram_bytes() const { return pin_bytes(counters); }

bool Report::complete() const { return launches > 0 && host_ops.empty() && !unseen_work; }

int64_t Report::working_chips() const {
  int64_t most = plans.empty() ? num_chips : 1;
  for (const Planning& each : plans) most = std::max(most, each.plan.working_chips());
  return most;
}

double Report::seconds() const { return to_seconds(cycles(), *this); }
double Report::end_to_end_seconds() const { return to_seconds(cycles() + transfer_cycles, *this); }
int64_t Report::dram_bytes() const { return pin_bytes(counters); }

int64_t Report::flops() const {
  int64_t total = 0;
  for (const Kernel& kernel : kernels) total += kernel.flops;
  return total;
}

std::vector<Report::Utilisation> Report::utilisation() const {
  return busy_shares(*this, counters, 0, 0);
}

std::string Report::bound(const Kernel& kernel) const {
  // A kernel that sends to other chips and keeps nothing busy is waiting on the links,
  // unless it waits for another stage.
  Utilisation busiest{kernel.counters[Counter::link_bytes] > 0 ? "link" : "latency", 0};
  if (busiest.name == "link" && kernel.source == "pipeline") busiest.name = "pipeline";
  for (const Utilisation& resource :
       busy_shares(*this, kernel.counters, kernel.cores, kernel.chips)) {
    // These two count as busy while they wait for memory, so they would hide the real cause.
    if (resource.name == "load" || resource.name == "store") continue;
    if (resource.busy >= kBoundShare && resource.busy > busiest.busy) busiest = resource;
  }
  return busiest.name;
}

std::string Report::bound() const {
  std::map<std::string, int64_t> cycles_by_bound;
  for (const Kernel& kernel : kernels) cycles_by_bound[bound(kernel)] += kernel.cycles();
  const auto most =
      std::ranges::max_element(cycles_by_bound, {}, [](const auto& entry) { return entry.second; });
  return most == cycles_by_bound.end() ? "latency" : most->first;
}

Report& Report::operator+=(const Report& other) {
  check_addable(*this, other);
  if (!target) target = other.target;
  if (!chip) {
    chip = other.chip;
    num_chips = std::max(num_chips, other.num_chips);
  }
  cost_settings = report::settings_of_sum(cost_settings, other.cost_settings);
  if (stored_price.empty()) stored_price = other.stored_price;
  if (workload == Workload()) workload = other.workload;
  report::merge_plans(plans, other.plans);
  add_new(host_ops, other.host_ops);
  add_new(notes, other.notes);
  unseen_work = unseen_work || other.unseen_work;
  timing_only = timing_only || other.timing_only;
  if (other.check && (!check || is_worse(*other.check, *check))) check = other.check;
  counters += other.counters;
  if (samples == 0) {
    samples_from = other.samples_from;
  } else if (other.samples > 0 && samples_from != other.samples_from) {
    samples_from = "several inputs";
  }
  held_bytes = std::max(held_bytes, other.held_bytes);
  sram_weight_bytes = std::max(sram_weight_bytes, other.sram_weight_bytes);
  spare_work = spare_work || other.spare_work;
  for (const auto count : report::kRunCounts) this->*count += other.*count;
  merge_kernels(kernels, other.kernels);
  compile_seconds += other.compile_seconds;
  simulate_seconds += other.simulate_seconds;
  cache_hits += other.cache_hits;
  cache_misses += other.cache_misses;
  return *this;
}

Report operator+(Report sum, const Report& other) {
  sum += other;
  return sum;
}

}  // namespace tilery
