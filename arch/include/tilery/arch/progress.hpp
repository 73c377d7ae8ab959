#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tilery {

/// Called many times a second during long work, on the thread that asked for the work. `total` is
/// 0 when unknown. Return false to stop the work, which then throws `Cancelled`.
using Progress = std::function<bool(std::string_view phase, int64_t done, int64_t total)>;

}  // namespace tilery
