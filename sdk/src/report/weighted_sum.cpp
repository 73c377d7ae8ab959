#include "report/weighted_sum.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "tilery/arch/error.hpp"

namespace tilery::report {
namespace {

using arch::Counter;
using Kernel = Report::Kernel;
using Terms = std::vector<std::pair<Report, double>>;

template <class T>
using Weighted = std::vector<std::pair<const T*, double>>;

template <class T, class Read>
int64_t total(const Weighted<T>& terms, const Read& read) {
  long double sum = 0;  // holds any count exactly, where it is wider than a double
  for (const auto& [term, weight] : terms) sum += static_cast<long double>(read(*term)) * weight;
  if (!(std::abs(sum) <= 0x1p61L)) throw Error("a weighted sum of reports is too large to count");
  return std::llround(sum);
}

template <class T>
arch::Counters total_counters(const Weighted<T>& terms) {
  arch::Counters counters;
  for (size_t i = 0; i < counters.values.size(); ++i) {
    counters.values[i] = total(terms, [&](const T& term) { return term.counters.values[i]; });
  }
  return counters;
}

// Stalls and the like vary a little between two runs, so a difference can fall below zero.
void drop_negatives(arch::Counters& counters) {
  for (int64_t& value : counters.values) value = std::max<int64_t>(value, 0);
}

std::vector<Kernel> total_kernels(const Terms& terms) {
  std::map<std::tuple<std::string, std::string, std::string>, size_t> places;
  std::vector<Weighted<Kernel>> groups;
  for (const auto& [report, weight] : terms) {
    if (weight == 0) continue;
    for (const Kernel& kernel : report.kernels) {
      const auto [place, is_new] =
          places.emplace(std::tuple(kernel.source, kernel.name, kernel.matrix_type), groups.size());
      if (is_new) groups.emplace_back();
      groups[place->second].emplace_back(&kernel, weight);
    }
  }
  std::vector<Kernel> kernels;
  kernels.reserve(groups.size());
  for (const Weighted<Kernel>& group : groups) {
    const auto heaviest =
        std::ranges::max_element(group, {}, &Weighted<Kernel>::value_type::second);
    Kernel& kernel = kernels.emplace_back(*heaviest->first);
    kernel.launches = total(group, [](const Kernel& each) { return each.launches; });
    kernel.flops = total(group, [](const Kernel& each) { return each.flops; });
    kernel.counters = total_counters(group);
  }
  return kernels;
}

bool is_negative(const Kernel& kernel) {
  return kernel.cycles() < 0 || kernel.flops < 0 || kernel.counters[Counter::matrix_macs] < 0;
}

// A kernel that was named otherwise in another term is the likeliest to cancel a negative one, so
// those of the same source go first, and then the shortest.
void fold_negatives(std::vector<Kernel>& kernels) {
  std::set<std::string> sources;
  for (const Kernel& kernel : kernels) {
    if (is_negative(kernel)) sources.insert(kernel.source);
  }
  if (sources.empty()) return;
  std::ranges::stable_sort(kernels, std::greater(), [&](const Kernel& kernel) {
    return std::tuple(!is_negative(kernel), !sources.contains(kernel.source), kernel.cycles());
  });
  Kernel others{.name = "other kernels"};
  while (!kernels.empty() && (is_negative(others) || is_negative(kernels.back()))) {
    const Kernel& last = kernels.back();
    if (!last.matrix_type.empty()) others.matrix_type = last.matrix_type;
    others.flops += last.flops;
    others.counters += last.counters;
    kernels.pop_back();
  }
  kernels.push_back(others);
}

}  // namespace

Report weighted_sum(const Terms& terms) {
  Report sum;
  Weighted<Report> reports;
  for (const auto& [report, weight] : terms) {
    if (!std::isfinite(weight)) throw Error(fmt::format("a report cannot weigh {}", weight));
    sum += report;
    reports.emplace_back(&report, weight);
  }
  const bool ran = sum.launches > 0;
  for (const auto count : kRunCounts) {
    sum.*count = std::max<int64_t>(total(reports, [&](const Report& r) { return r.*count; }), 0);
  }
  if (ran) sum.launches = std::max<int64_t>(sum.launches, 1);
  sum.counters = total_counters(reports);
  const int64_t flops = total(reports, [](const Report& report) { return report.flops(); });
  if (sum.cycles() < 0 || flops < 0) {
    throw Error(fmt::format("a weighted sum of reports is negative: {} cycles and {} flops",
                            sum.cycles(), flops));
  }
  drop_negatives(sum.counters);

  sum.kernels = total_kernels(terms);
  fold_negatives(sum.kernels);
  std::erase_if(sum.kernels, [](const Kernel& k) { return k.cycles() == 0 && k.flops == 0; });
  int64_t cycles = 0;
  for (Kernel& kernel : sum.kernels) {
    drop_negatives(kernel.counters);
    kernel.flops = std::max<int64_t>(kernel.flops, 0);
    kernel.launches = std::max<int64_t>(kernel.launches, 1);
    cycles += kernel.cycles();
  }
  // Each was rounded by itself. The longest that can bear it takes up the difference.
  for (int64_t excess = cycles - sum.cycles(); excess != 0 && !sum.kernels.empty();) {
    Kernel& longest = *std::ranges::max_element(sum.kernels, {}, &Kernel::cycles);
    const int64_t taken = std::min(excess, longest.cycles());
    longest.counters[Counter::cycles] -= taken;
    excess -= taken;
  }
  return sum;
}

}  // namespace tilery::report
