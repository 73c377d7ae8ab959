// Mappings as text.
#pragma once

#include <string>
#include <string_view>

#include "schedule/nest/needs.hpp"

namespace tilery::compiler {

/// Such as "tile 14x64x(64) of 56x64x(576), cores 4x1x(1), loops i2"; reduced axes are bracketed.
std::string describe(const Kernel& kernel, const Mapping& mapping);
/// The loops and each engine's work in them, as indented lines.
std::string describe_loops(const Problem& problem, const TilePlan& plan, const Mapping& mapping,
                           const Needs& needs);

/// Such as "tile=14x64x64 lanes=i1 cores=4x1x1 loops=i2 copies=4 sums=2 stationary.share=4".
std::string to_text(const Mapping& mapping);
/// Reads that back, with its estimate. Only `tile` is required, and loops of one iteration may be
/// named. Throws `Error`, saying why, if the text is malformed or the mapping cannot run.
Mapping parse_mapping(std::string_view text, const Problem& problem, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
