// A buffer stays in the scratchpads between kernels if each core reads only what it wrote itself.
// It may be written again, as a loop's state is, by kernels that divide it among the cores alike.
#pragma once

#include "choice/chooser.hpp"

namespace tilery::compiler {

/// The phases of each choice, without the loads and stores that the main program can so do without,
/// where there is room and that is predicted to be faster. A choice takes one of its alternatives
/// if that divides a buffer among the cores as its neighbours do, and gains more than it loses.
/// The result is the same when the mappings that it leaves are pinned.
std::vector<Phases> choose_residents(std::vector<Choice>& choices,
                                     const std::vector<Buffer>& buffers,
                                     const arch::ChipSpec& chip);

}  // namespace tilery::compiler
