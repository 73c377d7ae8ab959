#pragma once

#include <utility>
#include <vector>

#include "tilery/report.hpp"

namespace tilery::report {

/// What adds up from run to run, beside the counters and the kernels.
inline constexpr int64_t Report::* kRunCounts[] = {
    &Report::launches,       &Report::setup_runs, &Report::setup_cycles, &Report::transfer_cycles,
    &Report::transfer_bytes, &Report::samples,    &Report::tensor_bytes};

/// The report of running each term `weight` times. A weight may be fractional, to interpolate, or
/// negative, to take a difference. Host times and cache counts are what was spent, so they are
/// added unweighted. Kernels merge by source, name and type, and any that a difference leaves
/// negative is folded into "other kernels". Throws `Error` if the whole is negative or too large,
/// and as adding reports does.
Report weighted_sum(const std::vector<std::pair<Report, double>>& terms);

}  // namespace tilery::report
