// A scatter and an update are first written with buffers of their own, which is right whatever else
// reads the old value. This removes the copies that turn out not to be needed.
#pragma once

#include <set>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Where a kernel copies a whole buffer to or from one of `versions`, makes the two buffers one if
/// no kernel could tell. Those of `on_chip` are never made one with an argument, which is in DRAM.
void work_in_place(Schedule& schedule, std::set<int> versions, std::set<int> on_chip);

/// Moves each of the copies that end the schedule, into buffers that are `updated`, to just after
/// the last kernel that needs the old value or makes the new. A layer's then lie among its kernels.
void update_early(Schedule& schedule, const std::set<int>& updated);

}  // namespace tilery::compiler
