// How a collective's kernel will be done, which decides the buffers that it needs.
#pragma once

#include <optional>

#include "kernel/kernel.hpp"
#include "price/collectives.hpp"

namespace tilery::compiler {

/// Of its operand or its result, whichever is larger.
int64_t collective_bytes(const Kernel& kernel);
CollectiveAlgorithm algorithm_of(const Kernel& kernel, const arch::ChipSpec& chip);

/// Nothing unless `product` makes all of that kernel's operand, and the overlap is worth having.
/// The blocks are the operand's rows, which go to the members in turn.
std::optional<CollectiveAlgorithm> overlap_of(const Kernel& product, const Kernel& all_reduce,
                                              const arch::ChipSpec& chip);

inline bool is_scattered_already(const Kernel& kernel) {
  return kernel.collective && kernel.inbox == kernel.root().access.buffer;
}

}  // namespace tilery::compiler
