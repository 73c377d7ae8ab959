#include "report/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "report/format.hpp"
#include "report/price.hpp"
#include "report/workload.hpp"

namespace tilery {
namespace report {
namespace {

using arch::Counter;

constexpr size_t kBarWidth = 20;
constexpr size_t kListedKernels = 10;
constexpr size_t kListedItems = 8;

double ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

std::string spell_count(int64_t count, std::string_view unit) {
  return si(static_cast<double>(count), unit);
}

std::string listed(const std::vector<std::string>& items, size_t limit = kListedItems) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), limit); ++i) text += (i > 0 ? ", " : "") + items[i];
  return items.size() > limit ? fmt::format("{} and {} more", text, items.size() - limit) : text;
}

std::string rate(const Report& report, int64_t count, std::string_view unit) {
  return fmt::format("{} at {}/s", spell_count(count, unit),
                     si(ratio(count, report.cycles()) * report.chip->clock, unit));
}

std::string what_ran(const Report& report) {
  const std::string model = report.workload.model.value_or("");
  std::string place = report.target == Target::cpu ? "the CPU reference" : "the chip";
  if (report.chip) {
    place = report.num_chips == 1
                ? fmt::format("the chip '{}'", report.chip->name)
                : fmt::format("{} '{}' chips", report.num_chips, report.chip->name);
  }
  if (report.target) place += fmt::format(" (target {})", to_string(*report.target));
  if (report.launches == 0) {
    const std::string of = model.empty() ? "" : " of " + model;
    return fmt::format("Nothing{} ran on {}: there was no launch.", of, place);
  }
  return fmt::format("{} ran {} on {}, in {}.", model.empty() ? "The workload" : model,
                     report.complete() ? "wholly" : "only PARTLY", place,
                     counted(report.launches, "launch", "launches"));
}

std::string accuracy(const Report& report) {
  if (!report.check) return "";
  const auto& [name, error, tolerance] = *report.check;
  return wrapped("", fmt::format("Error against {}: {:.2g}, {} the tolerance of {:g}.", name, error,
                                 report.check->passed() ? "within" : "FAILING", tolerance));
}

std::string particulars(const Report& report) {
  std::string text;
  const auto add = [&](std::string_view label, const std::string& words) {
    if (!words.empty()) text += wrapped(fmt::format("  {:<14}", label), words);
  };
  add("on the host", listed(report.host_ops, report.host_ops.size()));
  if (report.unseen_work) add("unseen", "Some work ran outside any graph, and is not counted.");
  add("inputs", listed(spell_inputs(report.workload)));
  add("with", listed(spell_details(report.workload)));
  if (report.sram_weight_bytes > 0) {
    add("weights", fmt::format("{} stay in the shared SRAM between launches{}",
                               spell_count(report.sram_weight_bytes, "B"),
                               report.working_chips() > 1 ? ", on each chip" : ""));
  }
  for (const std::string& note : report.notes) add("note", note);
  return text;
}

std::string duration(const Report& report, int64_t cycles) {
  return si(static_cast<double>(cycles) / report.chip->clock, "s");
}

std::string chip_time(const Report& report) {
  const auto row = [&](std::string_view label, int64_t cycles, const std::string& remark) {
    return fmt::format("  {:<14}{:>8}   {}\n", label, duration(report, cycles), remark);
  };
  std::string text =
      row("on the chip", report.cycles(),
          fmt::format("{} cycles at {}", grouped(report.cycles()), si(report.chip->clock, "Hz")));
  text += row("end to end", report.cycles() + report.transfer_cycles,
              fmt::format("with {} of inputs and outputs over the host link",
                          spell_count(report.transfer_bytes, "B")));
  if (report.setup_runs > 0) {
    text += row("set-up", report.setup_cycles,
                fmt::format("preparing weights, in {}; not counted above",
                            counted(report.setup_runs, "launch", "launches")));
  }
  return text;
}

std::string host_time(const Report& report, std::string_view activity) {
  std::string compiling = "compiling";
  if (report.cache_hits > 0) {
    compiling += fmt::format(" ({} of {} from the cache)", report.cache_hits,
                             report.cache_hits + report.cache_misses);
  }
  return fmt::format("  {:<14}{:>8}   {} {}, {} {}\n", "host's own",
                     si(report.compile_seconds + report.simulate_seconds, "s"),
                     si(report.compile_seconds, "s"), compiling, si(report.simulate_seconds, "s"),
                     activity);
}

std::string utilisation_text(const Report& report) {
  std::string text = "\nUtilisation";
  if (report.working_chips() < report.num_chips) {
    text += ", over " + counted(report.working_chips(), "working chip", "working chips");
  } else if (report.num_chips > 1) {
    text += ", over all the chips";
  }
  text += '\n';
  for (const auto& [name, busy] : report.utilisation()) {
    text += fmt::format("  {:<14}{:>7.1f}%   {}   {}\n", name, 100 * busy, bar(busy, kBarWidth),
                        describe_work(report, name));
  }
  return text;
}

std::string kernel_table(const Report& report) {
  if (report.kernels.empty()) return "";
  std::vector<Report::Kernel> ranked = report.kernels;
  std::ranges::stable_sort(ranked, std::greater(), &Report::Kernel::cycles);
  ranked.resize(std::min(ranked.size(), kListedKernels));

  // The module and the kernel's name share what the other columns leave.
  constexpr size_t kRoom = kColumns - 37;
  size_t source_width = std::string_view("module").size();
  size_t name_width = 0;
  for (const Report::Kernel& kernel : ranked) {
    source_width = std::max(source_width, module_label(kernel.source).size());
    name_width = std::max(name_width, kernel.name.size());
  }
  source_width = std::min(source_width, kRoom - std::min(name_width, kRoom / 3));
  const auto row = [&](std::string_view share, std::string_view time, std::string_view bound,
                       std::string_view source, std::string_view name) {
    return fmt::format("  {:>6}  {:>10}  {:<11}  {:<{}}  {}\n", share, time, bound,
                       shortened(source, source_width), source_width,
                       shortened(name, kRoom - source_width));
  };
  const auto share = [&](int64_t cycles) {
    return fmt::format("{:.1f}%", 100 * ratio(cycles, report.cycles()));
  };

  const std::string bound = report.bound();
  int64_t bound_cycles = 0;
  for (const Report::Kernel& kernel : report.kernels) {
    if (report.bound(kernel) == bound) bound_cycles += kernel.cycles();
  }
  std::string text = fmt::format("\nCostliest kernels ({} of the run is bound by {})\n",
                                 share(bound_cycles), bound) +
                     row("share", "time", "bound by", "module", "kernel");
  int64_t rest = report.cycles();
  for (const Report::Kernel& kernel : ranked) {
    const std::string times = kernel.launches > 1 ? fmt::format(" x{}", kernel.launches) : "";
    text += row(share(kernel.cycles()), duration(report, kernel.cycles()), report.bound(kernel),
                module_label(kernel.source), kernel.name + times);
    rest -= kernel.cycles();
  }
  const auto others = std::ssize(report.kernels) - std::ssize(ranked);
  if (others == 0) return text;
  return text + fmt::format("  {:>6}  {:>10}  in {}\n", share(rest), duration(report, rest),
                            counted(others, "other kernel", "other kernels"));
}

}  // namespace

std::string describe_work(const Report& report, std::string_view name) {
  const arch::Counters& counters = report.counters;
  const auto chips = static_cast<double>(report.working_chips());
  const auto waiting = [&](Counter stall) {
    return fmt::format("{:.0f}% waiting for other engines",
                       100 * ratio(counters[stall], report.cycles()) /
                           static_cast<double>(report.chip->core.count) / chips);
  };
  if (name == "matrix") return rate(report, report.flops(), "FLOP");
  if (name == "vector") {
    const int64_t ops = counters[Counter::vector_lane_ops];
    return ops == 0 && counters[Counter::vector_busy] > 0 ? "moving data, with no arithmetic"
                                                          : rate(report, ops, "op");
  }
  if (name == "load") return waiting(Counter::load_stall);
  if (name == "store") return waiting(Counter::store_stall);
  if (name == "sequencer") return grouped(counters[Counter::instructions]) + " instructions";
  if (name == "scratchpad") {
    const int64_t waits = counters[Counter::bank_stall];
    const bool matters = ratio(waits, report.cycles()) >=
                         0.005 * static_cast<double>(report.chip->core.count) * chips;
    return fmt::format(
        "{}; accumulators {}{}", spell_count(counters[Counter::scratchpad_bytes], "B"),
        spell_count(counters[Counter::accumulator_bytes], "B"),
        matters ? fmt::format("; {:.3g} bank stalls", static_cast<double>(waits)) : "");
  }
  if (name == "network") return rate(report, counters[Counter::network_bytes], "B");
  if (name == "shared_sram") return rate(report, counters[Counter::shared_sram_bytes], "B");
  if (name == "link") return rate(report, counters[Counter::link_bytes], "B");
  return fmt::format("{} of {}", rate(report, report.dram_bytes(), "B"),
                     si(report.chip->dram_bandwidth() * chips, "B/s"));
}

}  // namespace report

std::string Report::to_text() const {
  using namespace report;
  std::string text = wrapped("", what_ran(*this)) + accuracy(*this) + particulars(*this);
  if (launches == 0) return text;
  text += "\nTime\n";
  if (!chip) return text + host_time(*this, "running");
  return text + chip_time(*this) + host_time(*this, "simulating") + plan_text(*this) +
         utilisation_text(*this) + kernel_table(*this) + cost_text(*this);
}

std::ostream& operator<<(std::ostream& out, const Report& report) {
  return out << report.to_text();
}

}  // namespace tilery
