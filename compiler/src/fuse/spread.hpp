// Values that are far larger than what they are made from.
#pragma once

#include "kernel/fragment.hpp"

namespace tilery::compiler {

/// Whether the value is maps of much smaller tensors, as an outer product is, and so few that the
/// lanes make it as fast as DRAM could deliver it.
bool is_quicker_made_than_read(const Fragment& value, const arch::ChipSpec& chip);
/// Whether the value repeats reductions along a row, and reads nothing else along it.
bool only_spreads_totals(const Fragment& value);

}  // namespace tilery::compiler
