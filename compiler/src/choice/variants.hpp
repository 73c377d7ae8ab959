// Other loop nests that compute what a kernel does, for the mapper to price.
#pragma once

#include <string>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

struct Variant {
  std::string
      name;  ///< a few words that differ among a kernel's variants; empty for the kernel itself
  std::vector<Kernel> kernels;  ///< that run one after another
};

/// The kernel itself, then the others that could be faster. Buffers between a variant's kernels are
/// added to `buffers`.
std::vector<Variant> variants_of(const Kernel& kernel, std::vector<Buffer>& buffers,
                                 const arch::ChipSpec& chip);

}  // namespace tilery::compiler
