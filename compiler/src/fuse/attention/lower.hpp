// Makes the kernel of an attention that has been found.
#pragma once

#include <span>

#include "fuse/attention/find.hpp"
#include "kernel/schedule_writer.hpp"

namespace tilery::compiler {

/// `leaves` are loads without padding, one for each of the match's. A small kernel comes first for
/// each bound that is known only at run time. Returns a load of the result.
Fragment lower_attention(const AttentionMatch& match, std::span<const Fragment> leaves,
                         const TensorType& type, const arch::ChipSpec& chip,
                         ScheduleWriter& writer);

}  // namespace tilery::compiler
