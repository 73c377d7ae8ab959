// Lets a kernel read what is gathered, such as an expert's matrix or its tokens, where it lies.
#pragma once

#include <set>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Drops a gather and gives its readers a `lookup`, unless one computes a `forced` node: whole
/// matrices that their only reader keeps stationary, rows that a ragged product streams, and long
/// rows that would crowd the shared SRAM, for the lanes. A kernel takes the largest that it can. No
/// kernel's axes may change afterwards.
void fold_lookups(Schedule& schedule, const arch::ChipSpec& chip, const std::set<int>& forced);

}  // namespace tilery::compiler
