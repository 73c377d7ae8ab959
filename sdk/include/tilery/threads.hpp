#pragma once

namespace tilery {

/// How many of the host's threads a launch or a compilation may use, on any device of this process.
/// It starts as 1, and changes no executable, value or cycle count. A launch on `sim` uses two at
/// most. Throws if `count` is below 1.
void set_host_threads(int count);
int host_threads();

}  // namespace tilery
