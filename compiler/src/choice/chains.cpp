#include "choice/chains.hpp"

#include "choice/residents.hpp"
#include "fuse/chains.hpp"
#include "kernel/buffer_users.hpp"

namespace tilery::compiler {
namespace {

/// The cycles that a chain must beat. Predictions for different kinds of program differ in their
/// errors, and the report can no longer tell its modules apart, so the gain must be clear.
double to_beat(double apart) { return std::min(0.9 * apart, apart - 1000); }

/// The cycles of full arrays.
double least_cycles(const Kernel& kernel, const arch::ChipSpec& chip) {
  return real(kernel.flops) / chip.peak_flops(chip_type(Product(kernel).streamed->dtype)) *
         chip.clock;
}

}  // namespace

bool join_chains(Schedule& schedule, const std::vector<Choice>& choices,
                 const std::map<size_t, Pin>& pins, Mapper& mapper, const arch::ChipSpec& chip) {
  std::vector<Kernel>& kernels = schedule.kernels;
  const std::vector<Users> users = find_users(schedule);
  std::vector<size_t> main;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (!kernels[i].is_setup) main.push_back(i);
  }
  std::vector<Phases> kept;  // with their resident buffers; found only once a chain looks good
  const auto is_faster = [&](const Kernel& both, size_t first, size_t second) {
    const double apart = to_beat(choices[first].predicted() + choices[second].predicted());
    const std::optional<Mapped> best =
        least_cycles(both, chip) < apart ? mapper.best(both) : std::nullopt;
    if (!best || best->phase.cost.cycles >= apart) return false;
    if (kept.empty()) {
      std::vector<Choice> copies = choices;
      kept = choose_residents(copies, schedule.buffers, chip);
    }
    double cycles = 0;
    for (const size_t each : {first, second}) {
      for (const Phase& phase : kept[each]) cycles += phase.cost.cycles;
    }
    return best->phase.cost.cycles < to_beat(cycles);
  };

  std::vector<bool> is_absorbed(kernels.size());
  for (size_t number = 0; number + 1 < main.size(); ++number) {
    const size_t first = main[number];
    const size_t second = main[number + 1];
    const int link = kernels[first].output.buffer;
    const bool is_pinned = pins.contains(number);
    if (is_pinned ? !pins.at(number).kernel.text.starts_with("chain_") : pins.contains(number + 1))
      continue;
    if (schedule.buffers[link].home == Buffer::Home::argument || users[link].writers.size() != 1 ||
        users[link].readers != std::vector{second}) {
      continue;
    }
    std::optional<Kernel> both = chain(kernels[first], kernels[second]);
    if (!both || !(is_pinned ? mapper.best(*both).has_value() : is_faster(*both, first, second)))
      continue;
    kernels[second] = std::move(*both);
    is_absorbed[first] = true;
  }
  return std::erase_if(kernels,
                       [&](const Kernel& each) { return is_absorbed[&each - kernels.data()]; }) > 0;
}

}  // namespace tilery::compiler
