// A report's stored form.
#include "report/json.hpp"

#include <fmt/core.h>

#include <limits>

#include "report/plans.hpp"
#include "tilery/arch/chip_setting.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace report {

// Copying and printing recurse, so depth is bounded on the way in.
Json parse_object(std::string_view text, std::string_view what) {
  constexpr int kMaxDepth = 64;
  const auto check_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxDepth) throw Error(fmt::format("{} nests deeper than {}", what, kMaxDepth));
    return true;
  };
  Json object = Json::parse(text, check_depth, false);
  if (!object.is_object()) throw Error(fmt::format("{} is not a JSON object", what));
  return object;
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json write_counters(const arch::Counters& counters) {
  Json json;
  for (size_t i = 0; i < counters.values.size(); ++i) {
    json[arch::kCounterNames[i]] = counters.values[i];
  }
  return json;
}

int64_t read_count(const Json& json, const char* key) {
  constexpr uint64_t kLimit = uint64_t{1} << 61;  // leaves room to add a few
  const Json& value = json.at(key);
  if (!value.is_number_unsigned() || value.get<uint64_t>() > kLimit) {
    throw Error(fmt::format("the report's '{}' is not a count", key));
  }
  return value.get<int64_t>();
}

namespace {

arch::Counters read_counters(const Json& json) {
  if (!json.contains("cycles")) throw Error("a report's counters have no cycles");
  arch::Counters counters;
  for (size_t i = 0; i < counters.values.size(); ++i) {
    counters.values[i] = read_count(json, arch::kCounterNames[i]);
  }
  return counters;
}

Json write_kernel(const Report& report, const Report::Kernel& kernel) {
  return {{"name", kernel.name},
          {"source", kernel.source},
          {"cycles", kernel.cycles()},
          {"seconds", report.chip ? static_cast<double>(kernel.cycles()) / report.chip->clock : 0},
          {"flops", kernel.flops},
          {"dram_bytes", kernel.dram_bytes()},
          {"bound", report.bound(kernel)},
          {"mapping", kernel.mapping},
          {"matrix_type", kernel.matrix_type.empty() ? Json() : Json(kernel.matrix_type)},
          {"cores", kernel.cores},
          {"chips", kernel.chips > 0 ? kernel.chips : report.working_chips()},
          {"launches", kernel.launches},
          {"counters", write_counters(kernel.counters)}};
}

Report::Kernel read_kernel(const Json& json, int64_t num_chips) {
  const int64_t chips = read_count(json, "chips");
  const Json& type = json.at("matrix_type");
  return {.name = json.at("name"),
          .source = json.at("source"),
          .mapping = json.at("mapping"),
          .cores = read_count(json, "cores"),
          .launches = read_count(json, "launches"),
          .flops = read_count(json, "flops"),
          .counters = read_counters(json.at("counters")),
          .matrix_type = type.is_null() ? "" : type.get<std::string>(),
          .chips = chips < num_chips ? chips : 0};
}

Json write_check(const Report::Check& check) {
  return {{"name", check.name},
          {"error", check.error},
          {"tolerance", check.tolerance},
          {"passed", check.passed()}};
}

// JSON has no infinity or NaN: both were written as null.
Report::Check read_check(const Json& json) {
  const auto number = [&](const char* key, double if_null) {
    return json.at(key).is_null() ? if_null : json.at(key).get<double>();
  };
  using Limits = std::numeric_limits<double>;
  return {json.at("name"), number("error", Limits::quiet_NaN()),
          number("tolerance", Limits::infinity())};
}

constexpr std::pair<const char*, int64_t Report::*> kCounts[] = {
    {"num_chips", &Report::num_chips},
    {"setup_runs", &Report::setup_runs},
    {"setup_cycles", &Report::setup_cycles},
    {"transfer_cycles", &Report::transfer_cycles},
    {"transfer_bytes", &Report::transfer_bytes},
    {"cache_hits", &Report::cache_hits},
    {"cache_misses", &Report::cache_misses},
    {"tensor_bytes", &Report::tensor_bytes},
    {"held_bytes", &Report::held_bytes},
    {"samples", &Report::samples},
    {"sram_weight_bytes", &Report::sram_weight_bytes}};

void write_measurements(const Report& report, Json& json) {
  json["chip"] = report.chip ? Json::parse(arch::write_chip_json(*report.chip)) : Json();
  json["cycles"] = report.cycles();
  json["seconds"] = report.seconds();
  json["end_to_end_seconds"] = report.end_to_end_seconds();
  json["flops"] = report.flops();
  json["dram_bytes"] = report.dram_bytes();
  for (const auto& [key, count] : kCounts) json[key] = report.*count;
  json["working_chips"] = report.working_chips();
  json["plans"] = write_plans(report);
  json["samples_from"] = report.samples_from;
  json["spare_work"] = report.spare_work;
  const Json price = price_of(report);
  json["energy_joules"] = price.at("energy_joules");
  json["cost"] = price.at("cost");
  if (!price.at("note").get<std::string>().empty()) json["notes"].push_back(price.at("note"));
  json["bound"] = report.bound();
  json["utilisation"] = Json::object();
  for (const auto& [name, busy] : report.utilisation()) json["utilisation"][name] = busy;
  json["counters"] = write_counters(report.counters);
  json["kernels"] = Json::array();
  for (const Report::Kernel& kernel : report.kernels) {
    json["kernels"].push_back(write_kernel(report, kernel));
  }
}

void read_measurements(const Json& json, Report& report) {
  if (const Json& chip = json.at("chip"); !chip.is_null()) {
    report.chip = std::make_shared<arch::ChipSpec>(arch::read_chip_json(dump(chip)));
    if (report.chip->clock <= 0) throw Error("a report's chip has no clock");
  }
  for (const auto& [key, count] : kCounts) report.*count = read_count(json, key);
  if (report.num_chips == 0) throw Error("the report's 'num_chips' is 0");
  read_plans(json.at("plans"), report);
  json.at("spare_work").get_to(report.spare_work);
  json.at("samples_from").get_to(report.samples_from);
  report.counters = read_counters(json.at("counters"));
  if (!json.at("kernels").is_array()) throw Error("a report's kernels are not a list");
  for (const Json& kernel : json.at("kernels"))
    report.kernels.push_back(read_kernel(kernel, report.num_chips));
  read_price(json, report);
}

Report read_report(const Json& json) {
  Report report;
  if (!json.at("target").is_null()) {
    report.target = parse_target(json.at("target").get<std::string>());
  }
  report.workload = Workload::from_json(dump(json.at("workload")));
  json.at("host_ops").get_to(report.host_ops);
  json.at("unseen_work").get_to(report.unseen_work);
  json.at("timing_only").get_to(report.timing_only);
  json.at("notes").get_to(report.notes);
  if (!json.at("check").is_null()) report.check = read_check(json.at("check"));
  report.launches = read_count(json, "launches");
  json.at("compile_seconds").get_to(report.compile_seconds);
  json.at("simulate_seconds").get_to(report.simulate_seconds);
  if (report.target != Target::cpu) read_measurements(json, report);
  return report;
}

}  // namespace
}  // namespace report

std::string Report::to_json() const {
  using report::Json;
  Json json = {{"format_version", kFormatVersion},
               {"tilery_version", version()},
               {"target", target ? Json(to_string(*target)) : Json()},
               {"workload", Json::parse(workload.to_json())},
               {"host_ops", host_ops},
               {"unseen_work", unseen_work},
               {"complete", complete()},
               {"timing_only", timing_only},
               {"notes", notes},
               {"check", check ? report::write_check(*check) : Json()},
               {"launches", launches},
               {"compile_seconds", compile_seconds},
               {"simulate_seconds", simulate_seconds}};
  // Zeros would read as measurements, so `cpu` leaves these keys out.
  if (target != Target::cpu) report::write_measurements(*this, json);
  return report::dump(json, 2);
}

Report Report::from_json(std::string_view text) {
  try {
    return report::read_report(report::migrate(report::parse_object(text, "the report")));
  } catch (const report::Json::exception& error) {
    throw Error(fmt::format("this is not a Tilery report: {}", error.what()));
  }
}

}  // namespace tilery
