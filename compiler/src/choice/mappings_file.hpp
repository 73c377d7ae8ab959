// Writing the file that `MappingsFile` reads.
#pragma once

#include "choice/chooser.hpp"

namespace tilery::compiler {

/// Those of `chosen` that are not the set-up program's are `kernels`.
std::string write_mappings(const std::string& id, const std::vector<Executable::Kernel>& kernels,
                           const std::vector<CandidateText>& chosen);

}  // namespace tilery::compiler
