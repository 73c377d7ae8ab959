// The printed report.
#pragma once

#include <string>
#include <string_view>

#include "tilery/report.hpp"

namespace tilery::report {

/// What an entry of `Report::utilisation` did, such as "4 GB at 50 GB/s".
std::string describe_work(const Report& report, std::string_view name);

/// A section for each plan, with its idle chips and its runners-up. Empty for one chip.
std::string plan_text(const Report& report);

}  // namespace tilery::report
