#include "verify/figures.hpp"

namespace tilery {
namespace verify {

Cycles::Cycles(std::span<const Comparison::Kernel> kernels) {
  const auto add = [](std::optional<int64_t>& sum, const std::optional<arch::Counters>& counters) {
    sum = sum && counters ? std::optional(*sum + (*counters)[arch::Counter::cycles]) : std::nullopt;
  };
  for (const Comparison::Kernel& kernel : kernels) {
    add(sim, kernel.sim);
    add(rtl, kernel.rtl);
  }
}

std::optional<double> Cycles::difference() const {
  if (!sim || !rtl || *rtl == 0) return {};
  return static_cast<double>(*sim - *rtl) / static_cast<double>(*rtl);
}

double rtl_cycles_per_second(const Comparison& comparison) {
  if (comparison.rtl_seconds <= 0) return 0;
  return static_cast<double>(comparison.rtl_cycles_run) / comparison.rtl_seconds;
}

std::string_view engine_name(const arch::Site& site) {
  const auto engines = arch::field_choices("engine");
  return site.unit >= 0 && site.unit < std::ssize(engines) ? engines[site.unit].name : "sequencer";
}

}  // namespace verify

Comparison& Comparison::operator+=(const Comparison& later) {
  const auto append = [this](auto& ours, auto theirs) {
    for (auto& entry : theirs) {
      entry.launch += launches;
      ours.push_back(std::move(entry));
    }
  };
  append(setup_kernels, later.setup_kernels);
  append(kernels, later.kernels);
  append(outputs, later.outputs);
  if (!mismatch && later.mismatch) {
    mismatch = later.mismatch;
    mismatch->launch += launches;
  }
  notes.insert(notes.end(), later.notes.begin(), later.notes.end());
  if (chip.empty()) chip = later.chip;
  launches += later.launches;
  instructions += later.instructions;
  rtl_cycles_run += later.rtl_cycles_run;
  rtl_seconds += later.rtl_seconds;
  return *this;
}

}  // namespace tilery
