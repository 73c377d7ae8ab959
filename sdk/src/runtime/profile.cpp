#include "runtime/profile.hpp"

#include <algorithm>
#include <utility>

#include "tilery/arch/invariant.hpp"

namespace tilery::runtime {

void Profile::begin(const Executable::Code& code, bool keeps_spans) {
  *this = {};
  keeps_spans_ = keeps_spans;
  for (const Executable::Kernel& kernel : code.kernels) entries_.push_back({kernel.is_looped});
  if (entries_.empty()) entries_.emplace_back();
}

void Profile::on_mark(int64_t slot, const arch::Counters& counters) {
  running_ = slot + 1;
  if (slot >= std::ssize(entries_)) return;
  ++entries_[slot].marks;
  charge(slot, counters);
}

void Profile::charge(size_t kernel, const arch::Counters& counters) {
  const Report::Kernel run{.counters = counters - std::exchange(latest_, counters)};
  entries_[kernel].counters += run.counters;
  if (!first_) first_ = kernel;
  if (keeps_spans_) spans_.push_back({kernel, run.cycles(), run.dram_bytes()});
}

void Profile::end(const driver::Completion& launch, std::vector<Report::Kernel>& kernels) {
  charge(entries_.size() - 1, launch.end);
  arch::Counters& first = entries_[present(first_)].counters;
  first = first - launch.begin;
  for (size_t i = 0; i < kernels.size(); ++i) {
    Report::Kernel& kernel = kernels[i];
    kernel.counters = entries_[i].counters;
    if (!entries_[i].is_looped) continue;
    kernel.runs = entries_[i].marks;
    kernel.max_flops = kernel.flops;
    kernel.flops *= kernel.runs;
  }

  if (!keeps_spans_) return;
  const Report::Kernel earlier{.counters = launch.begin};
  spans_.front().cycles -= earlier.cycles();
  spans_.front().dram_bytes -= earlier.dram_bytes();
  if (Span* last = &spans_.back(); spans_.size() > 1 && (last - 1)->kernel == last->kernel) {
    (last - 1)->cycles += last->cycles;
    (last - 1)->dram_bytes += last->dram_bytes;
    spans_.pop_back();
  }
}

}  // namespace tilery::runtime
