// The simulator's platform, for another model of a core to sit in.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/core.hpp"
#include "kernel/event_queue.hpp"
#include "memory/memory_system.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::simulator {

class ValueQueue;

/// What surrounds one core. All that it refers to outlives the core.
struct CoreAdapter {
  Kernel& kernel;
  const arch::ChipSpec& chip;
  const Options& options;
  int number;  ///< counted over all the chips
  CoreListener& listener;
  std::span<AddressSpace> global_accesses;  ///< of each chip
  ValueQueue& values;
  EventQueue& event_queue;  ///< for a core that is not a process of its own
  NetworkPort& port;        ///< for the core to bind its socket to
};

/// Called within the kernel's scope, once for each core, while the platform is being built.
using CoreFactory =
    std::function<std::unique_ptr<Core>(const char* name, const CoreAdapter& adapter)>;

std::unique_ptr<arch::Bus> open_platform(const Chip& chip, const Options& options,
                                         const CoreFactory& make_core);

}  // namespace tilery::simulator
