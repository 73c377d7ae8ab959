#include "conformance/target_rig.hpp"

#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "conformance/coverage.hpp"

namespace tilery::testing {

Model model_under_test() {
  const char* text = std::getenv("TILERY_TARGET");
  const std::string name = text == nullptr ? "sim" : text;
  for (const Model model : {Model::sim, Model::rtl, Model::stalled_rtl}) {
    if (name == name_of(model)) return model;
  }
  throw std::invalid_argument("TILERY_TARGET is '" + name + "', not sim, rtl or rtl-stalls");
}

TargetRig::TargetRig(const Chip::Settings& settings, const simulator::Options& options)
    : TargetRig(Chip::load("tiny").replace(settings), options, model_under_test()) {}

TargetRig::TargetRig(Chip chip, const simulator::Options& options, Model model)
    : Rig(model == Model::sim ? simulator::open(chip, options) : power_on(model, chip)),
      chip_(std::move(chip)) {}

arch::Command TargetRig::prepare(const std::vector<Code>& cores) {
  const arch::Command launch = Rig::prepare(cores);
  prepared_ = cores;
  return launch;
}

Outcome TargetRig::wait() {
  Outcome outcome = Rig::wait();
  cover(outcome.fault);
  if (outcome.fault == FaultCode::none && outcome[Counter::instructions] > 0) {
    for (const Code& code : prepared_) cover(code);
  }
  return outcome;
}

}  // namespace tilery::testing
