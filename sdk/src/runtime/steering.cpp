#include "runtime/steering.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "runtime/launch_tensors.hpp"

namespace tilery::runtime {
namespace {

using Dataflow = Executable::Dataflow;
using simulator::Detail;

/// Kernels that run the same code must be treated alike, so they count as one.
struct Step {
  Dataflow flow;
  bool multiplies = false;
  Detail detail = Detail::none;
};

/// Of both programs, with each kernel's step in the order that they run.
struct Steps {
  explicit Steps(const Executable& executable) {
    for (const Executable::Code* code : {&executable.setup, &executable.main}) {
      for (const Executable::Kernel& kernel : code->kernels) {
        if (kernel.shares_code == 0) {
          order.push_back(steps.size());
          steps.push_back({kernel.dataflow, kernel.flops > 0});
          continue;
        }
        Dataflow& flow = steps[order.emplace_back(order.end()[-kernel.shares_code])].flow;
        for (const auto list : {&Dataflow::reads, &Dataflow::writes, &Dataflow::steered_by}) {
          for (const int64_t buffer : kernel.dataflow.*list) {
            if (std::ranges::count(flow.*list, buffer) == 0) (flow.*list).push_back(buffer);
          }
        }
      }
    }
  }

  std::vector<Step> steps;
  std::vector<size_t> order;
};

/// One for each kernel. Leaves in `wanted` the buffers whose values some kernel uses.
std::vector<Detail> choose_details(const Executable& executable, std::vector<bool> given,
                                   std::set<int64_t>& wanted) {
  if (executable.plan.working_chips() > 1) given.push_back(true);  // the chip's place
  std::map<int64_t, bool> is_known;  // of each buffer, as the kernels run
  for (int64_t i = 0; i < std::ssize(given); ++i) is_known[i] = given[i];
  const auto are_known = [&](const std::vector<int64_t>& buffers) {
    return std::ranges::all_of(
        buffers, [&](int64_t buffer) { return is_known.contains(buffer) && is_known.at(buffer); });
  };
  Steps all(executable);
  for (const size_t number : all.order) {
    auto& [flow, multiplies, detail] = all.steps[number];
    const bool has_blocks = flow.steering == Dataflow::blocks;
    if (flow.steering != Dataflow::nothing && !are_known(flow.steered_by)) {
      // The table comes first. If that is known, only the rows' indices are drawn.
      detail = has_blocks && are_known({flow.steered_by[0]}) ? Detail::none : Detail::unknown;
    } else if (flow.steering == Dataflow::addresses || has_blocks) {
      detail = Detail::indices;
    } else if (flow.steering == Dataflow::anything) {
      detail = Detail::all;
    }
    const bool computes = !multiplies && are_known(flow.reads);
    // A kernel may write only part of a buffer, so what was unknown stays so.
    for (const int64_t buffer : flow.writes) {
      is_known.try_emplace(buffer, true).first->second &= computes;
    }
  }
  for (const size_t number : std::views::reverse(all.order)) {
    auto& [flow, multiplies, detail] = all.steps[number];
    if (detail == Detail::unknown) continue;
    if (std::ranges::any_of(flow.writes, [&](int64_t each) { return wanted.contains(each); })) {
      detail = Detail::all;
    }
    const std::vector<int64_t>& used = detail == Detail::all ? flow.reads : flow.steered_by;
    for (const int64_t buffer : used) {
      if (detail != Detail::none || are_known({buffer})) wanted.insert(buffer);
    }
  }
  std::vector<Detail> details;
  details.reserve(all.order.size());
  for (const size_t number : all.order) details.push_back(all.steps[number].detail);
  return details;
}

}  // namespace

Steering::Steering(const Executable& executable, std::vector<bool> given, double routing_skew,
                   double routing_quantile)
    : executable_(executable), routing_skew_(routing_skew), routing_quantile_(routing_quantile) {
  // The stages of a pipeline run the same code, so they can use only what all of them are given.
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[entry_of(executable.inputs, i)] = false;
  }
  std::set<int64_t> wanted;
  details_ = choose_details(executable, given, wanted);
  // The set-up program's results serve later launches too, which may be given more.
  std::set<int64_t> of_setup;
  for (const Executable::Kernel& kernel : executable.setup.kernels) {
    of_setup.insert(kernel.dataflow.reads.begin(), kernel.dataflow.reads.end());
  }
  for (int64_t i = 0; i < std::ssize(given); ++i) given[i] = given[i] || !of_setup.contains(i);
  std::set<int64_t> ever_wanted;
  std::copy_n(choose_details(executable, given, ever_wanted).begin(),
              executable.setup.kernels.size(), details_.begin());
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    const auto entry = static_cast<int64_t>(entry_of(executable.inputs, i));
    needed_.push_back((of_setup.contains(entry) ? ever_wanted : wanted).contains(entry));
  }
}

bool Steering::prepares_values() const {
  const auto end = details_.begin() + std::ssize(executable_.setup.kernels);
  return std::find(details_.begin(), end, Detail::all) != end;
}

bool Steering::knows(Dataflow::Steering steering) const {
  const std::vector<Executable::Kernel>& kernels = executable_.main.kernels;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const bool is_known = details_[executable_.setup.kernels.size() + i] != Detail::unknown;
    if (kernels[i].dataflow.steering == steering && is_known) return true;
  }
  return false;
}

bool Steering::exchanges_values() const {
  size_t number = 0;
  for (const Executable::Code* code : {&executable_.setup, &executable_.main}) {
    for (const Executable::Kernel& kernel : code->kernels) {
      const bool is_collective =
          kernel.name.starts_with("all_") || kernel.name.starts_with("reduce_scatter");
      if (details_[number++] == Detail::all && is_collective) return true;
    }
  }
  return false;
}

Detail Steering::detail(const Executable::Code& code, int64_t core, int64_t word) const {
  const Executable::Kernel* kernel = code.kernel_at(core, word);
  if (kernel == nullptr) return Detail::none;
  const size_t first = &code == &executable_.main ? executable_.setup.kernels.size() : 0;
  return details_[first + (kernel - code.kernels.data())];
}

const std::vector<Segments::Table>& Steering::drawn_tables(const Segments& segments) {
  const auto found = std::ranges::find(draws_, segments, &decltype(draws_)::value_type::first);
  if (found != draws_.end()) return found->second;
  return draws_.emplace_back(segments, segments.drawn_tables(routing_skew_, routing_quantile_))
      .second;
}

const Segments::Table& Steering::drawn_table(const Segments& segments, int64_t chip) {
  const std::vector<Segments::Table>& tables = drawn_tables(segments);
  const int64_t step = std::gcd(period_, segments.parts);
  int64_t busiest = chip % step;
  for (int64_t part = busiest; part < segments.parts; part += step) {
    if (Segments::load_of(tables[part]) > Segments::load_of(tables[busiest])) busiest = part;
  }
  return tables[busiest];
}

int32_t Steering::draw(const Executable::Code& code, int64_t chip, int64_t core, int64_t word,
                       int64_t address) {
  const Executable::Kernel& kernel = *code.kernel_at(core, word);
  if (kernel.dataflow.steering != Dataflow::blocks) return 0;
  const auto [entry, is_new] = tables_.try_emplace({kernel.dataflow.steered_by[0], chip});
  Table& table = entry->second;
  // Every core begins with the number of blocks, which is where the table begins.
  if (is_new) table = {address, &drawn_table(kernel.segments, chip)};
  const size_t index = (address - table.address) / sizeof(int32_t);
  return index < table.entries->size() ? (*table.entries)[index] : 0;
}

void Steering::qualify(Report& report) const {
  const std::vector<Executable::Kernel>& kernels = executable_.main.kernels;
  const auto first_blind = [&](Dataflow::Steering steering) -> const Executable::Kernel* {
    for (size_t i = 0; i < kernels.size(); ++i) {
      const bool is_blind = details_[executable_.setup.kernels.size() + i] == Detail::unknown;
      if (kernels[i].dataflow.steering == steering && is_blind) return &kernels[i];
    }
    return nullptr;
  };
  if (first_blind(Dataflow::key_range) != nullptr) report.notes.emplace_back(Report::kTimedAllKeys);
  if (first_blind(Dataflow::blocks) != nullptr) {
    report.notes.push_back(fmt::format(
        "Routing depends on values, so it was drawn: {}.",
        routing_skew_ == 0
            ? "uniformly; routing.skew makes some experts more popular"
            : fmt::format("the nth most popular expert is chosen in proportion to 1/n^{:g}",
                          routing_skew_)));
  }
  if (const Executable::Kernel* kernel = first_blind(Dataflow::anything)) {
    report.unseen_work = true;
    report.notes.push_back(
        fmt::format("The kernel {} reads values that were not given, so only a run can time it.",
                    kernel->name));
  }
}

}  // namespace tilery::runtime
