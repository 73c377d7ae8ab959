// The one place that knows what earlier releases wrote.
#include <fmt/core.h>

#include "report/json.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::report {
namespace {

void add_missing(Json& json, const Json& defaults) {
  for (const auto& [key, value] : defaults.items()) {
    if (!json.contains(key)) json[key] = value;
  }
}

}  // namespace

Json migrate(Json stored) {
  const int64_t format = read_count(stored, "format_version");
  if (format < 1 || format > Report::kFormatVersion) {
    throw Error(fmt::format("the report has format version {}, and this Tilery reads version {}",
                            format, Report::kFormatVersion));
  }
  if (stored.at("target") == "cpu") return stored;

  // A key that is added within a version has a default that keeps the report's meaning.
  add_missing(stored, {{"num_chips", 1U},
                       {"plans", Json::array()},
                       {"cache_hits", 0U},
                       {"cache_misses", 0U},
                       {"tensor_bytes", 0U},
                       {"held_bytes", 0U},
                       {"sram_weight_bytes", 0U},
                       {"spare_work", false},
                       {"samples", 0U},
                       {"samples_from", ""}});
  Json counters;
  for (const char* name : arch::kCounterNames) counters[name] = 0U;
  counters.erase("cycles");
  add_missing(stored.at("counters"), counters);
  for (Json& kernel : stored.at("kernels")) {
    add_missing(kernel, {{"matrix_type", nullptr}, {"chips", 0U}});
    add_missing(kernel.at("counters"), counters);
  }
  return stored;
}

}  // namespace tilery::report
