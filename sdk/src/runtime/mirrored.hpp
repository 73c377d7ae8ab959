// Which of a launch's chips need simulating, and the counts of those that do not.
#pragma once

#include "runtime/launch_tensors.hpp"
#include "runtime/steering.hpp"
#include "tilery/simulator/shortcuts.hpp"

namespace tilery::runtime {

/// As far as the plan and the wiring go.
simulator::Mirror mirror_of(const Plan& plan, const arch::ChipSpec& chip);
/// False where that would be over 1% off.
bool suits(const simulator::Mirror& mirror, const Plan& plan, const arch::ChipSpec& chip,
           double routing_skew);
/// Whether the values that steer a launch leave its chips alike. Ask before its inputs forget
/// theirs.
bool steers_chips_alike(const Executable& executable, const Steering& steering,
                        const LaunchTensors& tensors, const Progress& progress);

/// Of a report that has the main program's kernels. The simulated chips have the busiest experts,
/// so this takes out of the counters the work that the others would not do.
void even_out_experts(const Executable& executable, const simulator::Mirror& mirror,
                      Steering& steering, Report& report);

}  // namespace tilery::runtime
