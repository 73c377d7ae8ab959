// The part of a custom kernel's contract that shows only when its loops are followed. The chip
// cannot check it: it knows nothing of tensors, or of where one kernel ends.
#pragma once

#include <optional>

#include "custom/code.hpp"

namespace tilery::compiler {

/// Over all the cores. The check of a longer kernel stops there.
inline constexpr int64_t kMaxDryRunInstructions = int64_t{1} << 22;

/// Runs the cores' sequencers without their engines, and counts each tensor's `moved_bytes`. Throws
/// `Error` if the kernel reaches outside its tensors, mistakes the type of one, writes an operand,
/// stores less than its result, or leaves a semaphore above or below 0. What depends on a `read` is
/// not checked. Returns twice the multiply-adds of its `matmul` instructions, unless it could not
/// follow all.
std::optional<int64_t> dry_run(CustomCode& code);

}  // namespace tilery::compiler
