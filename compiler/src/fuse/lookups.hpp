// Lets a contraction read gathered matrices, such as the chosen experts', where they lie.
#pragma once

#include <set>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Drops each gather of whole matrices whose only reader keeps them stationary, and gives that
/// reader a `lookup`, unless it computes a `forced` node. No kernel's axes may change afterwards.
void fold_lookups(Schedule& schedule, const std::set<int>& forced);

}  // namespace tilery::compiler
