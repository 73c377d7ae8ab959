// Maps a kernel of attention: what `Mapper` does for a loop nest.
#pragma once

#include <memory>
#include <vector>

#include "schedule/attention/tiling.hpp"
#include "schedule/phase.hpp"

namespace tilery::compiler {

/// The tilings that fit the chip, the fastest first, and at most `limit` of them.
std::vector<AttentionTiling> search_attention(const Kernel& kernel,
                                              const std::vector<Buffer>& buffers,
                                              const arch::ChipSpec& chip, size_t limit);

/// Throws `Error`, saying why, if the tiling does not suit the kernel or the chip.
std::unique_ptr<Phase> attention_phase(const Kernel& kernel, const AttentionTiling& tiling,
                                       const std::vector<Buffer>& buffers,
                                       const arch::ChipSpec& chip);

/// All that the search sees of the kernel besides its extents, its terms and its output's steps.
std::vector<int64_t> attention_signature(const Kernel& kernel, const std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
