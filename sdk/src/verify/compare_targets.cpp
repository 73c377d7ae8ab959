#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "tilery/arch/invariant.hpp"
#include "tilery/comparison.hpp"
#include "tilery/rtl/rtl.hpp"
#include "verify/bench.hpp"
#include "verify/replay.hpp"
#include "verify/trace.hpp"

namespace tilery {
namespace verify {
namespace {

using Inputs = std::vector<std::span<const std::byte>>;
using simulator::Completion;

/// `rtl` has hung once it has taken far longer than `sim`.
int64_t patience(int64_t sim_cycles) { return 3 * sim_cycles + 50'000; }

// Which of several faulty instructions comes first is a matter of timing, but only between units.
bool fault_alike(const Fault& sim, const Fault& rtl) {
  if (sim.code() != rtl.code()) return false;
  if (sim.sites() == rtl.sites()) return sim.value() == rtl.value();
  const auto same_unit = [](const arch::Site& a, const arch::Site& b) {
    return a.core == b.core && a.unit == b.unit;
  };
  return !std::ranges::equal(sim.sites(), rtl.sites(), same_unit);
}

void check_inputs(const Executable& executable, const Inputs& inputs) {
  if (inputs.size() != executable.inputs.size()) {
    throw Error(fmt::format("the executable takes {} inputs, weights included, but was given {}",
                            executable.inputs.size(), inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Executable::Tensor& input = executable.inputs[i];
    if (std::ssize(inputs[i]) == input.type.bytes()) continue;
    throw Error(fmt::format("input {} ('{}') is {} and takes {} bytes, but was given {}", i,
                            input.name, to_string(input.type), input.type.bytes(),
                            inputs[i].size()));
  }
}

class Comparer {
 public:
  Comparer(const Chip& chip, const Executable& executable, const Inputs& inputs,
           const CompareOptions& options)
      : chip_(chip),
        executable_(executable),
        inputs_(inputs),
        options_(options),
        whole_(Part::of(executable)),
        result_{.chip = chip.name(), .launches = 1} {
    if (!options.kernel.empty()) {
      replay_.emplace(whole_, options.kernel, std::bind_front(&Comparer::open_sim, this));
    }
    parts_ = replay_ ? std::span(&replay_->kernel(), 1) : std::span<const Part>(whole_);
  }

  Comparison run() {
    sim_ = open_at_start();
    rtl_ = std::make_unique<Bench>(chip_, Target::rtl, executable_, options_);
    rtl_->copy_from(*sim_);
    if (replay_) replay_->fill_scratchpads(*rtl_);
    bool both_halted = true;
    for (size_t part = 0; part < parts_.size() && both_halted; ++part) both_halted = compare(part);
    if (both_halted) compare_memory();
    sim_.reset();
    rtl_.reset();
    if (suspect_) look_again();
    return std::move(result_);
  }

 private:
  struct Suspect {
    size_t part;
    Trace trace;
  };

  [[nodiscard]] std::unique_ptr<Bench> open_sim(bool with_inputs) const {
    auto bench = std::make_unique<Bench>(chip_, Target::sim, executable_, options_);
    if (with_inputs) bench->upload(inputs_);
    return bench;
  }

  // A replay moves to a new chip, so that its local memory starts as does that of `rtl`.
  [[nodiscard]] std::unique_ptr<Bench> open_at_start() const {
    std::unique_ptr<Bench> bench = open_sim(/*with_inputs=*/!replay_);
    if (!replay_) return bench;
    bench->copy_from(*replay_->run_up_to_kernel());
    replay_->fill_scratchpads(*bench);
    return bench;
  }

  /// False if either target faulted.
  bool compare(size_t number) {
    const Part& part = parts_[number];
    Trace trace;
    const Run sim = run_sim(part, trace);
    const Run rtl = run_rtl(part, trace, patience(sim.cycles));
    add_kernels(part, sim, rtl);
    const bool faulted = sim.fault || rtl.fault;
    if (!result_.mismatch) {
      result_.instructions += trace.agreed();
      if (!trace.has_diverged() && sim.fault && rtl.fault && fault_alike(*sim.fault, *rtl.fault)) {
        if (sim.fault->sites() == rtl.fault->sites()) throw Fault(*sim.fault);
        throw Fault(fmt::format("{}\nOn rtl another unit faulted first: {}", sim.fault->what(),
                                rtl.fault->what()),
                    sim.fault->code(), sim.fault->sites(), sim.fault->value());
      }
      if (faulted || trace.has_diverged() || trace.is_unfinished()) {
        result_.mismatch = {.kind = faulted ? Mismatch::Kind::fault : Mismatch::Kind::instruction};
      }
      // After most faults much is unfinished, and the fault itself names the instruction.
      const bool hung = rtl.fault && (rtl.fault->code() == arch::FaultCode::watchdog ||
                                      rtl.fault->code() == arch::FaultCode::deadlock);
      if (trace.has_diverged() || (trace.is_unfinished() && (hung || !faulted))) {
        suspect_ = {number, std::move(trace)};
      }
    }
    if (sim.fault) result_.mismatch->sim_fault = sim.fault->what();
    if (rtl.fault) result_.mismatch->rtl_fault = rtl.fault->what();
    return !faulted;
  }

  Run run_sim(const Part& part, Trace& trace) {
    Effect effect;
    Run run = sim_->run(part, [&](const Completion& completion) {
      trace.record(completion);
      if (replay_) effect.add(completion);
    });
    if (const auto note = replay_ ? replay_->check(run, effect) : std::nullopt) {
      result_.notes.push_back(*note);
    }
    if (run.fault) trace.allow_more();
    return run;
  }

  Run run_rtl(const Part& part, Trace& trace, int64_t watchdog) {
    const auto progress = [&](std::string_view /*phase*/, int64_t /*done*/, int64_t /*total*/) {
      const int64_t done = std::min(trace.checked(), trace.recorded());
      return !options_.progress || options_.progress("run RTL", done, trace.recorded());
    };
    Run run = rtl_->run(
        part, [&](const Completion& completion) { trace.check(completion); }, watchdog, progress);
    result_.rtl_cycles_run += run.cycles;
    result_.rtl_seconds += run.seconds;
    return run;
  }

  void add_kernels(const Part& part, const Run& sim, const Run& rtl) {
    for (size_t i = 0; i < sim.kernels.size(); ++i) {
      const Report::Kernel& on_sim = sim.kernels[i];
      Comparison::Kernel kernel{on_sim.name, on_sim.source, 1, on_sim.flops};
      if (!sim.fault) kernel.sim = on_sim.counters;
      if (!rtl.fault) kernel.rtl = rtl.kernels[i].counters;
      (part.is_setup ? result_.setup_kernels : result_.kernels).push_back(std::move(kernel));
    }
  }

  /// The output or updated input that a block holds, if any.
  [[nodiscard]] const Executable::Tensor* result_in(size_t block) const {
    if (block < inputs_.size()) {
      return executable_.inputs[block].is_updated ? &executable_.inputs[block] : nullptr;
    }
    const size_t output = block - inputs_.size();
    return output < executable_.outputs.size() ? &executable_.outputs[output] : nullptr;
  }

  // Not only the outputs: a write outside an instruction's own tile shows nowhere else.
  void compare_memory() {
    for (size_t block = 0; block < sim_->blocks().size(); ++block) {
      Mismatch::Bytes bytes = sim_->compare(*rtl_, block);
      if (const Executable::Tensor* tensor = result_in(block); tensor != nullptr && !replay_) {
        result_.outputs.push_back({tensor->name, 1, bytes.compared, bytes.differing});
      }
      if (bytes.differing > 0 && !result_.mismatch) {
        result_.mismatch = {.kind = Mismatch::Kind::memory, .bytes = std::move(bytes)};
      }
    }
  }

  void look_again() {
    const std::unique_ptr<Bench> sim = open_at_start();
    for (const Part& earlier : parts_.first(present(suspect_).part)) sim->run(earlier);
    const Part& part = parts_[present(suspect_).part];
    sim->run(part, [&](const Completion& completion) {
      suspect_->trace.recall(completion, sim->running());
    });
    present(suspect_).trace.describe(part, present(result_.mismatch));
  }

  const Chip& chip_;
  const Executable& executable_;
  const Inputs& inputs_;
  const CompareOptions& options_;
  const std::vector<Part> whole_;
  std::optional<Replay> replay_;
  std::span<const Part> parts_;  ///< those that run on both targets
  std::unique_ptr<Bench> sim_;
  std::unique_ptr<Bench> rtl_;
  std::optional<Suspect> suspect_;
  Comparison result_;
};

}  // namespace
}  // namespace verify

std::vector<std::string> kernel_names(const Executable& executable) {
  std::vector<std::string> names;
  for (const verify::Part& part : verify::Part::of(executable)) {
    for (const Executable::Kernel& kernel : part.code.kernels) names.push_back(kernel.name);
  }
  return names;
}

void check_comparable(const Chip& chip, const CompareOptions& options) {
  rtl::check(chip, {.waves = options.waves});
}

Comparison compare_targets(const Chip& chip, const Executable& executable,
                           const std::vector<std::span<const std::byte>>& inputs,
                           const CompareOptions& options) {
  executable.verify();
  executable.check_runs_on(chip);
  if (executable.num_chips != 1) {
    throw Error(fmt::format("the target 'rtl' is one chip, and the executable is for {}",
                            executable.num_chips));
  }
  verify::check_inputs(executable, inputs);
  check_comparable(chip, options);
  return verify::Comparer(chip, executable, inputs, options).run();
}

}  // namespace tilery
