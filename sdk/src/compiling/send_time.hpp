#pragma once

#include "tilery/device.hpp"

namespace tilery::compiling {

/// Times a program in which each of the first `senders` chips of `num_chips` sends `bytes` from its
/// memory to that of the chip so many further on. Throws `Error` unless there are twice as many.
Report time_send(const Chip& chip, int64_t num_chips, int64_t senders, int64_t bytes,
                 const Progress& progress);

}  // namespace tilery::compiling
