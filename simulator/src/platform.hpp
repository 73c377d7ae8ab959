// The simulator's platform, for another model of a core to sit in.
#pragma once

#include <memory>

#include "core/core.hpp"
#include "kernel/event_queue.hpp"
#include "memory/memory_system.hpp"

namespace tilery::simulator {

std::unique_ptr<arch::Bus> open_platform(const Chip& chip, const Options& options,
                                         const CoreFactory& make_core);

}  // namespace tilery::simulator
