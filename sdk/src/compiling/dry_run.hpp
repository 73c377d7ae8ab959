// Timing a program on arguments that have no values.
#pragma once

#include <utility>
#include <vector>

#include "tilery/device.hpp"

namespace tilery::compiling {

/// What is known of the state that a launch updates. Where it is fresh, its counters are 0.
enum class State { unknown, fresh };

/// One launch on a timing-only device.
inline Report dry_run(const Device& device, const Program& program, const Progress& progress,
                      State state = State::unknown) {
  std::vector<Buffer> arguments;
  for (const Executable::Tensor& input : program.inputs()) {
    const TensorType& type = input.type;
    const bool counts = input.is_updated && !is_float(type.dtype) && type.rank() <= 1;
    arguments.push_back(counts && state == State::fresh
                            ? device.upload(type, std::vector<std::byte>(type.bytes()))
                            : device.allocate(type));
  }
  const Launch launch = device.launch(program, arguments);
  launch.wait(progress);
  return launch.report();
}

/// The same on a new device, whose DRAM is as no earlier launch left it. It does not search for
/// races, which changes no cycle count.
inline Report dry_run(const Chip& chip, Executable executable, DeviceOptions options,
                      const Progress& progress, State state = State::unknown) {
  options.timing_only = true;
  options.detect_races = false;
  options.num_chips = executable.num_chips;
  const Device device = Device::open(chip, Target::sim, options);
  return dry_run(device, device.load(std::move(executable)), progress, state);
}

}  // namespace tilery::compiling
