// Timing a program on arguments that have no values.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tilery/device.hpp"

namespace tilery::compiling {

/// What is known of the state that a launch updates. Where it is fresh, its counters are 0.
enum class State { unknown, fresh };

/// The values of some inputs of integers, by name.
using Given = std::map<std::string, std::vector<int32_t>>;

/// One launch on a timing-only device.
inline Report dry_run(const Device& device, const Program& program, const Progress& progress,
                      State state = State::unknown, const Given& given = {}) {
  std::vector<Buffer> arguments;
  for (const Executable::Tensor& input : program.inputs()) {
    const TensorType& type = input.type;
    if (const auto values = given.find(input.name); values != given.end()) {
      arguments.push_back(device.upload(values->second, type.shape));
      continue;
    }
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
                      const Progress& progress, State state = State::unknown,
                      const Given& given = {}) {
  options.timing_only = true;
  options.detect_races = false;
  options.num_chips = executable.num_chips;
  const Device device = Device::open(chip, Target::sim, options);
  return dry_run(device, device.load(std::move(executable)), progress, state, given);
}

}  // namespace tilery::compiling
