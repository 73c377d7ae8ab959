// Timing a program on arguments that have no values.
#pragma once

#include <utility>
#include <vector>

#include "tilery/device.hpp"

namespace tilery::compiling {

/// One launch on a timing-only device.
inline Report dry_run(const Device& device, const Program& program, const Progress& progress) {
  std::vector<Buffer> arguments;
  for (const Executable::Tensor& input : program.inputs()) {
    arguments.push_back(device.allocate(input.type));
  }
  const Launch launch = device.launch(program, arguments);
  launch.wait(progress);
  return launch.report();
}

/// The same on a new device, whose DRAM is as no earlier launch left it. It does not search for
/// races, which changes no cycle count.
inline Report dry_run(const Chip& chip, Executable executable, DeviceOptions options,
                      const Progress& progress) {
  options.timing_only = true;
  options.detect_races = false;
  options.num_chips = executable.num_chips;
  const Device device = Device::open(chip, Target::sim, options);
  return dry_run(device, device.load(std::move(executable)), progress);
}

}  // namespace tilery::compiling
