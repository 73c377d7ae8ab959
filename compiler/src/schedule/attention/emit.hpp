// The loops and the scalar arithmetic around a plan of attention.
#pragma once

#include "schedule/attention/plan.hpp"

namespace tilery::compiler {

/// What one core's code needs of the sequencer.
struct SequencerNeeds {
  int64_t registers = 0;   ///< one more than the highest number
  int64_t loop_words = 0;  ///< of the outermost loop
};

int64_t working_cores(const AttentionProblem& problem, const AttentionTiling& tiling,
                      const arch::ChipSpec& chip);

/// Writes the share of `core`, as `Phase::write` does. The code is right only if its needs are met.
SequencerNeeds write_attention(const AttentionProblem& problem, const AttentionPlan& plan,
                               int64_t core, int64_t cores, const std::vector<Buffer>& buffers,
                               ProgramBuilder& code);

}  // namespace tilery::compiler
