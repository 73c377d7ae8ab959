// Writing the file that `MappingsFile` reads.
#pragma once

#include "choice/chooser.hpp"

namespace tilery::compiler {

/// `chosen` has an entry for each of `kernels`.
std::string write_mappings(const Graph& graph, const std::vector<Executable::Kernel>& kernels,
                           const std::vector<Candidate>& chosen);

}  // namespace tilery::compiler
