// What `--explain` learns from the compiler.
#pragma once

#include "choice/ranker.hpp"

namespace tilery::compiler {

/// `phases` are those of `chosen` in the program, where its neighbours may have changed them.
KernelAccount give_account(Candidate chosen, const Phases& phases,
                           const std::vector<Variant>& variants, const Mapper& mapper,
                           Ranker& ranker, const std::vector<Buffer>& buffers,
                           const arch::ChipSpec& chip);

}  // namespace tilery::compiler
