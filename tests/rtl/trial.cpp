#include "rtl/trial.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tilery::testing {
namespace {

/// Addresses this far outside every memory are clipped, by each model in its own way.
bool is_far(int64_t value) {
  constexpr int64_t kFar = int64_t{1} << 55;
  return value >= kFar || value <= -kFar;
}

bool is_address(FaultCode fault) {
  return fault == FaultCode::global_bounds || fault == FaultCode::local_bounds;
}

std::string first_difference(const Result& actual, const Result& expected) {
  const Outcome& got = actual.outcome;
  const Outcome& wanted = expected.outcome;
  const bool both_far = is_address(got.fault) && is_far(got.value) && is_far(wanted.value);
  if (got.fault != wanted.fault || got.site != wanted.site ||
      (got.value != wanted.value && !both_far)) {
    return fmt::format("{}, but on sim {}", describe(got), describe(wanted));
  }
  if (got.fault != FaultCode::none) return "";

  for (const auto& [address, bytes] : expected.outputs) {
    const auto [on_sim, here] = std::ranges::mismatch(bytes, actual.outputs.at(address));
    if (on_sim == bytes.end()) continue;
    return fmt::format("byte {} + {} is {:#04x}, but on sim {:#04x}", address,
                       on_sim - bytes.begin(), static_cast<int>(*here), static_cast<int>(*on_sim));
  }
  for (const Counter counter :
       {Counter::instructions, Counter::matrix_macs, Counter::vector_lane_ops}) {
    if (got[counter] == wanted[counter]) continue;
    return fmt::format("{} is {}, but on sim {}", arch::kCounterNames[static_cast<int>(counter)],
                       got[counter], wanted[counter]);
  }
  return "";
}

}  // namespace

Result run(Model model, const Chip& chip, const Trial& trial) {
  Rig rig(power_on(model, chip, trial.seed));
  for (const auto& [address, bytes] : trial.inputs) rig.upload(address, bytes);
  rig.set(Register::watchdog, trial.watchdog);
  Result result{rig.run(trial.cores)};
  if (result.outcome.fault != FaultCode::none) return result;
  for (const auto& [address, size] : trial.outputs) {
    result.outputs[address] = rig.download<std::byte>(address, size);
  }
  return result;
}

::testing::AssertionResult agrees(Model model, const Chip& chip, Trial trial,
                                  const Result& on_sim) {
  // Turns a hang into a failure, with room for any run of stalls.
  trial.watchdog = 50 * on_sim.outcome.cycles();
  const std::string difference = first_difference(run(model, chip, trial), on_sim);
  if (difference.empty()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "on " << name_of(model) << ", " << difference << "\n"
                                       << describe(trial);
}

std::string describe(const Outcome& outcome) {
  if (outcome.fault == FaultCode::none) return "no fault";
  return fmt::format("{} with value {} at word {} of core {}, unit {}",
                     ::testing::PrintToString(outcome.fault), outcome.value, outcome.site.word,
                     outcome.site.core, outcome.site.unit);
}

std::string describe(const Trial& trial) {
  std::string text = fmt::format("TILERY_SEEDS={}\n", trial.seed);
  for (size_t core = 0; core < trial.cores.size(); ++core) {
    text += fmt::format("core {}:\n{}", core, arch::disassemble(trial.cores[core]));
  }
  return text;
}

}  // namespace tilery::testing
