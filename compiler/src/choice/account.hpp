// What `--explain` learns from the compiler.
#pragma once

#include "choice/ranker.hpp"

namespace tilery::compiler {

KernelAccount give_account(const Choice& chosen, const std::vector<Form>& forms, Ranker& ranker,
                           const std::vector<Buffer>& buffers, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
