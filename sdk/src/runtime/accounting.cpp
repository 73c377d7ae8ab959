#include "runtime/accounting.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "cpu/cpu_program.hpp"
#include "runtime/launch_tensors.hpp"

namespace tilery::runtime {

History::History(const Executable& executable, int64_t earlier_loads)
    : has_setup_(!executable.setup.cores.empty()),
      setups_(earlier_loads),
      was_resent_(earlier_loads > 1) {
  const std::vector<Executable::Kernel>& kernels = executable.setup.kernels;
  const bool knows_reads =
      !kernels.empty() && std::ranges::none_of(kernels, [](const Executable::Kernel& kernel) {
        return kernel.dataflow.writes.empty();
      });
  for (const Executable::Tensor& input : executable.inputs) {
    entries_.push_back({.is_kept = input.is_weight || input.is_updated,
                        .feeds_setup = input.is_weight && !input.is_updated && !knows_reads});
  }
  for (const Executable::Kernel& kernel : kernels) {
    for (const int64_t buffer : kernel.dataflow.reads) {
      if (buffer >= 0 && buffer < std::ssize(entries_)) entries_[buffer].feeds_setup = true;
    }
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    entries_[i].feeds_setup |= entries_[entry_of(executable.inputs, i)].feeds_setup;
  }
}

History::Changes History::begin(const std::vector<Runnable::Input>& inputs) {
  Changes changes{.is_first = setups_ == 0};
  bool is_stale = !std::exchange(is_prepared_, false);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Entry& entry = entries_[i];
    const bool differs = std::exchange(entry.version, inputs[i].version) != inputs[i].version;
    is_stale |= entry.feeds_setup && differs;
    if (entry.is_kept && inputs[i].is_from_host && !changes.is_first) changes.resent.push_back(i);
  }
  if (!changes.resent.empty() && !std::exchange(was_resent_, true)) changes.resent.clear();
  changes.needs_setup = has_setup_ && is_stale;
  changes.setup_recurs = setups_ > 1;
  return changes;
}

void History::confirm(const Changes& changes) {
  is_prepared_ = true;
  if (changes.is_first || changes.needs_setup) ++setups_;
}

void count_setup(const History::Changes& changes, Report setup, Report& report) {
  if (!changes.setup_recurs) {
    report.setup_runs = 1;
    report.setup_cycles = setup.cycles();
    if (changes.is_first) return;
    report.notes.emplace_back(
        "The set-up program ran a second time, as weights changed or the program was loaded anew. "
        "It is shown apart, and will be counted if it runs again.");
    return;
  }
  for (Report::Kernel& kernel : setup.kernels) kernel.name.insert(0, "setup:");
  report.kernels.insert(report.kernels.begin(), setup.kernels.begin(), setup.kernels.end());
  report.counters += setup.counters;
  report.notes.emplace_back(
      "The set-up program keeps running again, so it is counted in every figure.");
}

namespace {

/// Whether a buffer is a weight or is made from them, and so stays in shared SRAM if any does.
bool is_constant(const Executable& executable, int64_t buffer) {
  if (buffer < 0 || buffer >= std::ssize(executable.inputs)) return true;
  const Executable::Tensor& input = executable.inputs[entry_of(executable.inputs, buffer)];
  return input.is_weight && !input.is_updated;
}

/// Of each input: its needed bytes that are matrices of groups without rows.
std::vector<int64_t> unread_bytes(const Executable& executable, const Report& report) {
  std::map<int64_t, double> shares;  // of each such input's needed bytes
  const int64_t chips = executable.plan.working_chips();
  for (size_t i = 0; i < executable.main.kernels.size(); ++i) {
    const Executable::Kernel& kernel = executable.main.kernels[i];
    if (kernel.matrix_bytes <= 0) continue;
    double all =
        static_cast<double>(kernel.matrix_bytes) *
        static_cast<double>(std::min(kernel.segments.rows, kernel.segments.groups) * chips);
    // A loop may take other matrices of the input in each iteration.
    if (kernel.is_looped && kernel.matrices >= 0 &&
        kernel.matrices < std::ssize(executable.inputs)) {
      const Executable::Tensor& input = executable.inputs[kernel.matrices];
      all = static_cast<double>(input.needed_bytes) * static_cast<double>(chips) *
            static_cast<double>(input.placement.elements_on_chip(input.type.elements())) /
            static_cast<double>(input.type.elements());
    }
    int64_t read = report.kernels[i].counters[arch::Counter::dram_read_bytes];
    if (read == 0 || (report.sram_weight_bytes > 0 && is_constant(executable, kernel.matrices))) {
      read = report.kernels[i].counters[arch::Counter::shared_sram_bytes];
    }
    // On one chip, what is not a whole matrix is code and rows. Several read different numbers.
    if (chips == 1) read -= read % kernel.matrix_bytes;
    shares[kernel.matrices] = std::max(shares[kernel.matrices], static_cast<double>(read) / all);
  }
  // What the set-up program made stands for the weights behind it.
  for (const Executable::Kernel& kernel : std::views::reverse(executable.setup.kernels)) {
    for (const int64_t made : kernel.dataflow.writes) {
      if (!shares.contains(made)) continue;
      for (const int64_t source : kernel.dataflow.reads) {
        shares[source] = std::max(shares[source], shares[made]);
      }
    }
  }
  std::vector<int64_t> unread(executable.inputs.size());
  for (size_t i = 0; i < unread.size(); ++i) {
    const auto share = shares.find(static_cast<int64_t>(entry_of(executable.inputs, i)));
    if (share == shares.end() || share->second >= 1) continue;
    unread[i] =
        std::llround((1 - share->second) * static_cast<double>(executable.inputs[i].needed_bytes));
  }
  return unread;
}

}  // namespace

// The chip's own counters tell how much was visited, on any target.
void discount_skipped_work(const Executable& executable, Report& report) {
  for (const int64_t bytes : unread_bytes(executable, report)) report.tensor_bytes -= bytes;
  for (size_t i = 0; i < executable.main.kernels.size(); ++i) {
    const Executable::Kernel& kernel = executable.main.kernels[i];
    if (kernel.max_macs == 0) continue;
    Report::Kernel& counted = report.kernels[i];
    const long double visited =
        static_cast<long double>(counted.counters[arch::Counter::matrix_macs]) /
        executable.plan.working_chips() / kernel.max_macs;
    counted.max_flops = kernel.flops;
    counted.flops = std::llround(kernel.flops * std::min<long double>(visited, counted.runs));
  }
}

void count_samples(Report& report, const NamedShapes& inputs) {
  const auto first = std::ranges::find_if(inputs, [](const auto& x) { return !x.second.empty(); });
  report.samples = first == inputs.end() ? 1 : first->second.front();
  report.samples_from = first == inputs.end() ? "one a call" : "axis 0 of " + first->first;
}

Report one_call(const Report& heading, const std::vector<Report>& launches) {
  Report sum = heading;
  for (const Report& launch : launches) sum += launch;
  sum.samples = heading.samples;
  sum.samples_from = heading.samples_from;
  return sum;
}

TensorCounter::TensorCounter(const Executable& executable) {
  for (const auto* tensors : {&executable.inputs, &executable.outputs}) {
    for (const Executable::Tensor& tensor : *tensors) {
      max_bytes_ += tensor.needed_bytes;
      held_bytes_ += tensor.type.bytes();
    }
  }
  std::ranges::copy_if(executable.inputs, std::back_inserter(masked_),
                       [](const Executable::Tensor& input) { return !input.masks.empty(); });
  if (!masked_.empty()) key_shares_ = Graph::parse(executable.key_shares);
}

int64_t TensorCounter::tensor_bytes(const std::vector<Runnable::Input>& inputs,
                                    const Progress& progress) const {
  int64_t bytes = max_bytes_;
  const std::vector<float> shares = key_shares(inputs, progress);
  if (shares.empty()) return bytes;
  for (const Executable::Tensor& tensor : masked_) {
    float share = 0;
    for (const int64_t mask : tensor.masks) share = std::max(share, std::min(shares[mask], 1.0F));
    const auto all = static_cast<double>(tensor.needed_bytes);
    bytes -= tensor.needed_bytes - std::llround(all * share);
  }
  return bytes;
}

std::vector<float> TensorCounter::key_shares(const std::vector<Runnable::Input>& inputs,
                                             const Progress& progress) const {
  if (masked_.empty()) return {};
  std::vector<std::vector<std::byte>> data;
  std::vector<const std::byte*> arguments;
  for (const Value input : key_shares_.inputs()) {
    const ir::Node& node = key_shares_.nodes()[input.id];
    Storage& storage = *inputs[std::stoul(std::get<ir::Input>(node.primitive).name)].storage;
    if (!storage.has_values()) return {};
    storage.read(data.emplace_back(node.type.bytes()), progress);
    arguments.push_back(data.back().data());
  }
  std::vector<float> shares(key_shares_.outputs().size());
  std::vector<std::byte*> results;
  results.reserve(shares.size());
  for (float& share : shares) results.push_back(reinterpret_cast<std::byte*>(&share));
  try {
    cpu::CpuProgram(key_shares_).run(arguments, results);
  } catch (const Error&) {
    return {};  // an index is out of range, which the launch itself will say
  }
  return shares;
}

}  // namespace tilery::runtime
