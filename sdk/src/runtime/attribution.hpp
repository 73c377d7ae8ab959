// Ties what the driver saw, in words of code, to the kernels of an executable.
#pragma once

#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/report.hpp"

namespace tilery::runtime {

/// A report's entry for each kernel, with no counts yet. Code that names no kernel is one.
std::vector<Report::Kernel> list_kernels(const Executable::Code& code);

/// `fault`, with the kernel, the source module and the instruction added to each site. Each chip
/// has so many `cores`, and kernel number `running` tells which layer they had reached.
Fault attribute_fault(const Fault& fault, const Executable::Code& code, int64_t cores,
                      int64_t running);

}  // namespace tilery::runtime
