// Two contractions in one kernel, the second streaming what the first makes, as in an MLP.
#pragma once

#include <optional>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// The chain of two consecutive kernels, if they can be one. Nothing else may use the first's
/// result. Its axes are the first's, with the second's columns before the first's own.
std::optional<Kernel> chain(const Kernel& first, const Kernel& second);

}  // namespace tilery::compiler
