// What the report's JSON readers and writers share.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "tilery/report.hpp"

namespace tilery::report {

using Json = nlohmann::ordered_json;

/// Throws `Error`, naming `what`, for anything but an object of modest depth.
Json parse_object(std::string_view text, std::string_view what);
std::string dump(const Json& json, int indent = -1);

/// `energy_joules` and `cost`, both null if there is no price, and `note`: why not, or empty.
Json price_of(const Report& report);
/// Gives `report`, whose measurements are read, the price and the cost settings in `json`.
void read_price(const Json& json, Report& report);

}  // namespace tilery::report
