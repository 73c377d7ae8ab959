// The rewrites from which `variants_of` makes a kernel's variants. None of them judges what is
// fast.
#pragma once

#include <optional>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// The same kernel with the other operand stationary in the array, if that one can be.
std::optional<Kernel> with_operands_swapped(const Kernel& kernel);

/// The same kernel with its products summed on the lanes, if they are of floats.
std::optional<Kernel> with_products_on_lanes(const Kernel& kernel);

/// Whether the kernel has one reduction or contraction, whose terms can be taken in parts.
bool can_split_k(const Kernel& kernel);
/// Kernels that reduce about `parts` stretches of a reduced axis, each of which a core can take,
/// and then one that combines their results and does the rest. A stretch of an axis that `parts`
/// does not divide is a multiple of `granule`. None if a load could then not be copied as a box.
std::vector<Kernel> split_k(const Kernel& kernel, size_t axis, int64_t parts, int64_t granule,
                            std::vector<Buffer>& buffers);

/// The reduced axes of a convolution's last two windows.
struct Taps {
  size_t outer = 0;
  size_t inner = 0;
  AxisSet channels = 0;  ///< the reduced axes that do not slide
};
std::optional<Taps> find_taps(const Kernel& kernel);
/// A copy that sets the rows under the outer taps beside the channels, and then the contraction,
/// whose passes can now cover both windows' taps. None if a load could not be copied as a box.
std::vector<Kernel> with_rows_gathered(const Kernel& kernel, const Taps& taps,
                                       std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
