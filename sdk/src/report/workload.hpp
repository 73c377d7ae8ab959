// A report's workload in words.
#pragma once

#include <string>
#include <vector>

#include "tilery/workload.hpp"

namespace tilery::report {

/// Each such as "x fp32[2, 3]".
std::vector<std::string> spell_inputs(const Workload& workload);
/// Its other plain values, such as "batch 4", and the compiler's options that are not the usual.
std::vector<std::string> spell_details(const Workload& workload);

}  // namespace tilery::report
