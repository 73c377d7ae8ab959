// From a report to the cost model, and from its lines to the report's keys.
#include "report/price.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "report/cost_settings.hpp"
#include "report/json.hpp"
#include "tilery/arch/error.hpp"

namespace tilery {
namespace report {
namespace {

using arch::Counter;
using arch::Type;

constexpr std::string_view kNoPrice = "There is no price: ";
constexpr const char* kFigures[] = {
    "area_mm2",  "average_watts",          "idle_watts",        "peak_watts", "build_usd",
    "price_usd", "ownership_usd_per_hour", "usd_per_busy_hour", "run_usd",    "samples_per_usd"};

// Only what the cost model reads.
arch::ChipSpec read_chip(const Json& json) {
  arch::ChipSpec chip{.name = json.at("name"), .clock = json.at("clock")};
  const auto read = [&](const char* path, auto& member) {
    json.at(Json::json_pointer(path)).get_to(member);
  };
  read("/process/node", chip.process.node);
  read("/dram/kind", chip.dram.kind);
  read("/dram/channel_bandwidth", chip.dram.channel_bandwidth);
  read("/host_link/bandwidth", chip.host_link.bandwidth);
  read("/links/bandwidth", chip.links.bandwidth);
  const auto count = [&](const char* path, int64_t& member, int64_t most = int64_t{1} << 20) {
    const Json& value = json.at(Json::json_pointer(path));
    if (!value.is_number_unsigned() || value > most) {
      throw Error(fmt::format("the report's chip has {} for {}", dump(value), path));
    }
    value.get_to(member);
  };
  constexpr int64_t kMostBytes = int64_t{1} << 60;
  count("/core/count", chip.core.count);
  count("/core/queue_depth", chip.core.queue_depth);
  count("/core/instruction_buffer", chip.core.instruction_buffer, kMostBytes);
  count("/core/requests_in_flight", chip.core.requests_in_flight);
  count("/core/matrix/count", chip.core.matrix.count);
  count("/core/matrix/rows", chip.core.matrix.rows);
  count("/core/matrix/columns", chip.core.matrix.columns);
  count("/core/vector/lanes", chip.core.vector.lanes);
  count("/core/accumulators/size", chip.core.accumulators.size, kMostBytes);
  count("/core/scratchpad/size", chip.core.scratchpad.size, kMostBytes);
  count("/core/scratchpad/banks", chip.core.scratchpad.banks);
  count("/core/scratchpad/bank_width", chip.core.scratchpad.bank_width);
  count("/shared_sram/size", chip.shared_sram.size, kMostBytes);
  count("/shared_sram/banks", chip.shared_sram.banks);
  count("/shared_sram/bank_width", chip.shared_sram.bank_width);
  count("/network/port_width", chip.network.port_width);
  count("/network/request_size", chip.network.request_size);
  count("/dram/channels", chip.dram.channels);
  count("/dram/capacity", chip.dram.capacity, kMostBytes);
  count("/links/count", chip.links.count);
  const Json& types = json.at("core").at("matrix").at("types");
  for (const Type::Code type : {Type::fp32, Type::fp16, Type::bf16, Type::int8}) {
    if (std::ranges::count(types, Json(arch::element_type_name(type))) > 0) {
      chip.core.matrix.types.push_back(type);
    }
  }
  return chip;
}

cost::Run read_run(const Report& report, const arch::ChipSpec& chip) {
  const CostSettings::State& settings = report.cost_settings.state();
  cost::Run run{
      .chips = report.num_chips,
      .seconds = report.end_to_end_seconds(),
      .samples = settings.samples.value_or(std::max(static_cast<double>(report.samples), 1.0)),
      .counters = report.counters,
      .transfer_bytes = static_cast<double>(report.transfer_bytes),
      .tensor_bytes = static_cast<double>(report.tensor_bytes),
      .launches = static_cast<double>(report.launches)};
  auto untyped = static_cast<double>(report.counters[Counter::matrix_macs]);
  for (const Report::Kernel& kernel : report.kernels) {
    const auto type = arch::find_element_type(kernel.matrix_type);
    (type == Type::int8 ? run.int8_ops : run.float_flops) += static_cast<double>(kernel.flops);
    if (!type || !chip.has_matrix_type(*type)) continue;
    const auto macs = static_cast<double>(kernel.counters[Counter::matrix_macs]);
    run.macs.at(*type) += macs;
    untyped -= macs;
  }
  // Nothing goes uncounted: products of no known type are charged as the costliest.
  if (untyped > 0 && !chip.core.matrix.types.empty()) {
    run.macs.at(chip.core.matrix.types.front()) += untyped;
  }
  if (settings.baseline_seconds && settings.baseline_usd_per_hour) {
    run.baseline = {*settings.baseline_seconds, *settings.baseline_usd_per_hour};
  }
  return run;
}

bool has_fp32_input(const Report& report) {
  const Json inputs = parse_object(report.workload, "a report's workload").value("inputs", Json());
  return std::ranges::any_of(inputs, [](const Json& input) {
    return input.is_object() && input.value("dtype", Json()) == "fp32";
  });
}

// Empty unless the model computes in float32.
std::string bf16_advice(const Report& report) {
  double in_fp32 = 0;
  double in_others = 0;
  double matrix_bound = 0;
  double traffic_bound = 0;
  for (const Report::Kernel& kernel : report.kernels) {
    const bool is_fp32 = kernel.matrix_type == "fp32";
    if (!kernel.matrix_type.empty()) {
      (is_fp32 ? in_fp32 : in_others) += static_cast<double>(kernel.flops);
    }
    const std::string bound = report.bound(kernel);
    const double percent = 100 * static_cast<double>(kernel.cycles()) /
                           std::max(static_cast<double>(report.cycles()), 1.0);
    if (bound == "matrix" && is_fp32) matrix_bound += percent;
    for (const char* level : {"dram", "shared_sram", "network", "scratchpad", "link"}) {
      if (bound == level) traffic_bound += percent;
    }
  }
  if (in_fp32 + in_others > 0 ? in_fp32 < in_others : !has_fp32_input(report)) return "";
  if (!read_chip(parse_object(report.chip, "a report's chip")).has_matrix_type(Type::bf16)) {
    return "This prices float32. bf16 would halve the bytes, but this chip's arrays lack it.";
  }
  return fmt::format(
      "This prices float32. In bf16 the arrays run 4 times as fast (they bound {:.0f}% of the "
      "cycles) and tensors are half the size (moving them bounds {:.0f}%). For that price, convert "
      "the model or give --dtype bf16.",
      matrix_bound, traffic_bound);
}

Json range_of(const cost::Line& line) { return {{"low", line.low}, {"high", line.high}}; }

Json write_baselines(const cost::Estimate& estimate) {
  Json baselines = Json::array();
  for (const std::string name : {"measured", "H100", "A100"}) {
    const std::string prefix = fmt::format("baseline.{}.", name);
    Json baseline = {{"name", name}, {"kind", name == "measured" ? name : "roofline bound"}};
    Json range;
    for (const cost::Line& line : estimate.lines) {
      if (!line.name.starts_with(prefix)) continue;
      baseline[line.name.substr(prefix.size())] = line.typical;
      range[line.name.substr(prefix.size())] = range_of(line);
    }
    baseline["range"] = range;
    if (!range.is_null()) baselines.push_back(baseline);
  }
  return baselines;
}

Json write_cost(const Report& report, const cost::Estimate& estimate) {
  Json json;
  Json range = {{"energy_joules", range_of(*estimate.find("energy_joules"))}};
  for (const char* name : kFigures) {
    json[name] = estimate.find(name)->typical;
    range[name] = range_of(*estimate.find(name));
  }
  json["samples"] = estimate.find("run.samples")->typical;
  json["complete"] = report.complete();
  json["notes"] = estimate.cautions;
  if (const std::string advice = bf16_advice(report); !advice.empty()) {
    json["notes"].push_back(advice);
  }
  json["range"] = range;
  for (const auto& [prefix, total] : {std::pair<std::string, const char*>{"area.", "area_mm2"},
                                      {"energy.", "energy_joules"},
                                      {"build.", "build_usd"},
                                      {"ownership.", "ownership_usd_per_hour"}}) {
    for (const cost::Line& line : estimate.lines) {
      if (!line.name.starts_with(prefix)) continue;
      json["breakdown"][total][line.name.substr(prefix.size())] = line.typical;
    }
  }
  json["baselines"] = write_baselines(estimate);
  json["sensitivity"] = Json::array();
  for (const auto& [key, at_low, at_high] : estimate.movers) {
    json["sensitivity"].push_back({{"key", key}, {"at_low", at_low}, {"at_high", at_high}});
  }
  const CostSettings::State& settings = report.cost_settings.state();
  json["options"] = settings.options();
  json["changed"] = Json::array();
  std::vector<cost::Input> inputs = estimate.inputs;
  for (const cost::Input& input : settings.assumptions.changed()) {
    json["changed"].push_back(input.key);
    inputs.push_back(input);
  }
  for (const cost::Input& input : inputs) {
    json["assumptions"][input.key] = {input.low, input.typical, input.high};
  }
  return json;
}

// All that a price follows from. A stored one holds for as long as this is unchanged.
std::string basis_of(const Report& report) {
  return dump({report.chip, report.num_chips, report.launches, report.samples,
               report.counters.values, report.transfer_cycles, report.transfer_bytes,
               report.tensor_bytes, report.flops(), report.complete(),
               identity(report.cost_settings)});
}

CostSettings read_settings(const Json& cost) {
  CostSettings::State state = CostSettings::parse(cost.at("options")).state();
  for (const auto& [key, numbers] : cost.at("assumptions").items()) {
    if (state.assumptions.find(key) == nullptr) continue;  // another release's
    state.assumptions.set({.key = key,
                           .low = numbers.at(0),
                           .typical = numbers.at(1),
                           .high = numbers.at(2),
                           .source = "stored in the report"});
  }
  state.assumptions.check();
  return CostSettings(std::move(state));
}

}  // namespace

cost::Estimate estimate_cost(const Report& report) {
  report.cost_settings.check();
  if (!report.cost_settings.state().enabled) throw Error("cost.enabled is false");
  if (report.launches == 0) throw Error("nothing ran");
  if (report.chip.empty()) throw Error("the target has no chip");
  arch::ChipSpec chip;
  try {
    chip = read_chip(parse_object(report.chip, "a report's chip"));
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the report's chip is not a whole description: {}", error.what()));
  }
  const cost::Run run = read_run(report, chip);
  if (run.seconds <= 0) throw Error("the run took no time");
  return cost::estimate(chip, run, report.cost_settings.state().assumptions);
}

void check_priced(const Report& report) { estimate_cost(report); }

Json price_of(const Report& report) {
  if (!report.stored_price.empty()) {
    Json stored = parse_object(report.stored_price, "a report's price");
    if (stored["basis"] == basis_of(report)) return stored;
  }
  Json price = {{"energy_joules", nullptr}, {"cost", nullptr}, {"note", ""}};
  if (report.launches == 0 || report.chip.empty() || !report.cost_settings.state().enabled) {
    return price;
  }
  try {
    const cost::Estimate estimate = estimate_cost(report);
    price["cost"] = write_cost(report, estimate);
    price["energy_joules"] = estimate.find("energy_joules")->typical;
  } catch (const Error& error) {
    price["note"] = fmt::format("{}{}.", kNoPrice, error.what());
  }
  return price;
}

void read_price(const Json& json, Report& report) {
  if (!json.contains("cost") || report.launches == 0) return;
  Json price = {{"energy_joules", json.at("energy_joules")}, {"cost", json["cost"]}, {"note", ""}};
  if (!json["cost"].is_null()) {
    report.cost_settings = read_settings(json["cost"]);
  } else if (!report.notes.empty() && report.notes.back().starts_with(kNoPrice)) {
    const std::string note = report.notes.back();
    report.notes.pop_back();
    price["note"] = note;
    report.cost_settings = CostSettings(CostSettings::State{
        .problem = note.substr(kNoPrice.size(), note.size() - kNoPrice.size() - 1)});
  } else {
    report.cost_settings = CostSettings(CostSettings::State{.enabled = false});
  }
  price["basis"] = basis_of(report);
  report.stored_price = dump(price);
  // So that a damaged price is refused now, and not when it is used.
  cost_text(report);
  static_cast<void>(report.cost());
}

}  // namespace report

std::optional<Cost> Report::cost() const {
  const report::Json price = report::price_of(*this);
  const report::Json& json = price.at("cost");
  if (json.is_null()) return std::nullopt;
  const auto figure = [&](const char* key) {
    const report::Json& range = json.at("range").at(key);
    return Cost::Figure{(json.contains(key) ? json : price).at(key), range.at("low"),
                        range.at("high")};
  };
  return Cost{figure("energy_joules"),          figure("area_mm2"),
              figure("average_watts"),          figure("build_usd"),
              figure("ownership_usd_per_hour"), figure("samples_per_usd")};
}

Report Report::priced(const CostSettings& settings) const {
  Report copy = *this;
  copy.cost_settings = settings;
  copy.stored_price.clear();
  return copy;
}

}  // namespace tilery
