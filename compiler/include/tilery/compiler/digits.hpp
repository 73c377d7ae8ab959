// Internal. A chip's number has a digit for each kind of parallelism.
#pragma once

#include <cstdint>
#include <vector>

#include "tilery/compiler/plan.hpp"

namespace tilery::compiler {

/// From the slowest digit to the fastest, whose stride is 1. Each
/// divides the one before. A collective joins the chips that differ in some adjacent digits.
std::vector<int64_t> digit_strides(Plan plan);

}  // namespace tilery::compiler
