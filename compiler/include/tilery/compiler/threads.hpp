// Internal. How much of the host a compilation may use.
#pragma once

namespace tilery::compiler {

/// Counting the caller's; 1 until it is set. No executable depends on it.
void set_threads(int count);

}  // namespace tilery::compiler
