// Which pairs of loop nests run as one kernel.
#pragma once

#include "choice/chooser.hpp"

namespace tilery::compiler {

/// Replaces each pair of the main program's kernels by their chain, if that is predicted to beat
/// their `choices`. Of two pairs that overlap, the one that gains more is taken. A pin decides
/// instead: it keeps its kernel apart, unless it names the chain, which has the first one's number.
/// Returns whether any was replaced.
bool join_chains(Schedule& schedule, const std::vector<Choice>& choices,
                 const std::map<size_t, Pin>& pins, Mapper& mapper, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
