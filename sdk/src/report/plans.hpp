// How a report's launches divided their work among chips, as JSON and for people.
#pragma once

#include "report/json.hpp"

namespace tilery::report {

Json write_plans(const Report& report);
/// `report` has its number of chips. Throws `Error` for a plan that is not for so many.
void read_plans(const Json& json, Report& report);

/// Each plan stays once, with the longest list of those that it was weighed against.
void merge_plans(std::vector<Report::Planning>& sum, const std::vector<Report::Planning>& more);

}  // namespace tilery::report
