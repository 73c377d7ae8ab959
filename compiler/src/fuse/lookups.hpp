// Lets a contraction read what is gathered, such as an expert's matrix or its tokens, where it
// lies.
#pragma once

#include <set>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Drops each gather of whole matrices whose only reader keeps them stationary, or of rows that a
/// ragged product streams, and gives that reader a `lookup`, unless it computes a `forced` node. No
/// kernel's axes may change afterwards.
void fold_lookups(Schedule& schedule, const std::set<int>& forced);

}  // namespace tilery::compiler
