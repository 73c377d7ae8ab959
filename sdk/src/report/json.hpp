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
/// Throws `Error` unless `json[key]` is a whole number of sensible size.
int64_t read_count(const Json& json, const char* key);
Json write_counters(const arch::Counters& counters);

/// A stored report, with every key that today's have. Throws `Error` if it is of a later version.
Json migrate(Json stored);

/// `energy_joules` and `cost`, both null if there is no price, and `note`: why not, or empty.
Json price_of(const Report& report);
/// Gives `report`, whose measurements are read, the price and the cost settings in `json`.
void read_price(const Json& json, Report& report);

}  // namespace tilery::report
