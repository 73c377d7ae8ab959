#include "runtime/shortened.hpp"

#include <fmt/core.h>
#include <utility>

#include "runtime/link_jams.hpp"
#include "runtime/mirrored.hpp"

namespace tilery::runtime {
namespace {

/// Each tensor once, and the tiles that products read again.
int64_t likely_bytes(const Executable& executable) {
  int64_t bytes = 0;
  for (const auto* tensors : {&executable.inputs, &executable.outputs}) {
    for (const Executable::Tensor& tensor : *tensors) bytes += tensor.needed_bytes;
  }
  for (const Executable::Kernel& kernel : executable.main.kernels) {
    bytes += kernel.flops / kFlopsPerMovedByte;
  }
  return bytes;
}

}  // namespace

Shortened::Shortened(const Executable& executable, const Policy& policy)
    : executable_(executable),
      policy_(policy),
      // A pipeline's stages are in different kernels, and wait for each other's layers.
      applies_(likely_bytes(executable) >= policy.long_launch_bytes && executable.plan.pp == 1) {
  if (!applies_) return;
  const arch::ChipSpec& chip = policy.chip.spec();
  const simulator::Mirror wired = mirror_of(executable.plan, chip);
  const bool jams = wired.period > 0 && jams_links(executable, chip, wired.period);
  const bool is_rough = policy.long_launch_bytes == 0;
  if (!jams && (is_rough || suits(wired, executable.plan, chip, policy.routing_skew)))
    mirror_ = wired;
  // With no tied routes to set them apart, jammed chips take many layers to fall out of step.
  if (jams && !wired.alternates) return;
  layers_.emplace(executable, chip,
                  mirror_.period > 0 ? mirror_.period : executable.plan.working_chips(), jams);
}

const std::vector<std::vector<arch::Word>>& Shortened::cores() const {
  return layers_ ? layers_->cores() : executable_.main.cores;
}

bool Shortened::choose(Steering& steering, const LaunchTensors& tensors, const Progress& progress) {
  if (!applies_) return false;
  of_main_ = {.replays = true};
  if (mirror_.period > 0 && steers_chips_alike(executable_, steering, tensors, progress))
    of_main_.mirror = mirror_;
  steering.set_period(of_main_.mirror.period);
  of_setup_ = of_main_;
  // Its values serve later launches too, which may simulate every chip.
  if (steering.prepares_values()) of_setup_.mirror = {};

  using Dataflow = Executable::Dataflow;
  const bool layers_differ = steering.knows(Dataflow::blocks) ||
                             steering.knows(Dataflow::iterations) ||
                             steering.knows(Dataflow::anything);
  return layers_differ && std::exchange(layers_, std::nullopt).has_value();
}

void Shortened::run(const Executable::Code& code, const std::function<void()>& launch) {
  simulator::Shortcuts& own = &code == &executable_.main ? of_main_ : of_setup_;
  *policy_.simulator = own;
  try {
    launch();
  } catch (...) {
    *policy_.simulator = {};
    throw;
  }
  own = std::exchange(*policy_.simulator, {});
}

void Shortened::complete(Steering& steering, Report& report) const {
  const simulator::Shortcuts& taken = of_main_;
  const size_t notes = report.notes.size();
  if (layers_) layers_->complete(report);
  if (taken.mirror.period > 0) {
    even_out_experts(executable_, taken.mirror, steering, report);
    report.notes.push_back(
        fmt::format("The chips do the same work, so {} of the {} stood for them all.",
                    taken.mirror.period, executable_.plan.working_chips()));
  }
  if (taken.has_replayed) {
    report.notes.emplace_back(
        "Once a long kernel was in a steady state, its copies took the times of earlier ones.");
  }
  if (report.notes.size() == notes) return;
  report.notes.emplace_back(
      "Such shortcuts are good to 1% of the time. The option simulator.shortcuts=false takes "
      "none.");
}

}  // namespace tilery::runtime
