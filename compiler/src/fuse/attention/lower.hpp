// Makes the kernel of an attention that has been found.
#pragma once

#include <span>

#include "fuse/attention/find.hpp"
#include "kernel/schedule_writer.hpp"

namespace tilery::compiler {

/// `leaves` are loads without padding, one for each of the match's. Small kernels may come first,
/// for selected keys, sinks and a table of the keys to skip. Returns a load of the result.
Fragment lower_attention(const AttentionMatch& match, std::span<const Fragment> leaves,
                         const TensorType& type, const arch::ChipSpec& chip,
                         ScheduleWriter& writer);

}  // namespace tilery::compiler
