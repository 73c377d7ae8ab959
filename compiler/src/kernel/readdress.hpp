// Changes to a finished kernel's axes and addresses, and what its addresses cost.
#pragma once

#include <optional>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Splits any axis along which the kernel passes a multiple of `boundary` elements of `buffer`.
/// False if one does not divide there, or is padded, slides, or runs over indices or a scan's
/// steps.
bool split_at(Kernel& kernel, int buffer, int64_t boundary);

/// The kernel as it is when `buffer`, which was `[any, middle, inner]`, is `[any, inner, middle]`.
/// Nothing if its addresses would not be affine.
std::optional<Kernel> with_buffer_turned(Kernel kernel, int buffer, int64_t middle, int64_t inner);

/// Roughly the cycles of one core's transfer port, if each of the kernel's elements passes it once.
double transfer_cycles(const Kernel& kernel, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
