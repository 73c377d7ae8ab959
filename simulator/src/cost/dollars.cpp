// From a wafer to an hour of ownership, and what renting would cost instead.
#include <numbers>

#include "cost/model.hpp"

namespace tilery::cost {
namespace {

constexpr double kHoursInYear = 8766;

Term add_die(const Model& model) {
  Sheet& s = model.sheet;
  constexpr double kPi = std::numbers::pi;
  const Term area = s["area_mm2"];
  const Term site = s.line("die_site", "mm2", pow(sqrt(area) + s["wafer.scribe"], 2));
  const Term radius = s.line("wafer_radius", "mm", s["wafer.diameter"] / 2 - s["wafer.edge"]);
  const Term dies = s.line("dies_per_wafer", "",
                           floor(kPi * pow(radius, 2) / site - kPi * 2 * radius / sqrt(2 * site)));
  const Term alpha = s["wafer.clustering"];
  const Term yield = s.line(
      "yield", "", 1 / pow(1 + area / 100 * s[model.node + "defect_density"] / alpha, alpha));
  return s.line("build.die", "USD",
                s["run.chips"] * s[model.node + "wafer_price"] / (dies * yield));
}

void add_build(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Building all the boards");
  const Term chips = s["run.chips"];
  const Term die = add_die(model);
  const Term dram =
      s.line("build.dram", "USD", chips * s["chip.dram_capacity"] * s[model.dram + "price"]);
  const bool stacked = model.has_stacked_dram();
  Term materials = s["area_mm2"] * (s["package.substrate"] + s["package.test"]);
  if (stacked) {
    materials = materials + (s["area_mm2"] + s["dram_phys"] * s["package.stack_footprint"]) *
                                s["package.interposer"];
  }
  const Term package = s.line("build.package", "USD", chips * materials);
  // A failed bond loses all that is in the package, and stacks are inside it.
  const Term scrap =
      s.line("build.scrap", "USD",
             stacked ? (die + package + dram) *
                           (1 / pow(s["package.interposer_yield"], 1 + s["dram_phys"]) - 1)
                     : (die + package) * (1 / s["package.yield"] - 1));
  // A switch is bought with its own supply and cooling.
  const Term watts = model.has_switches()
                         ? s["peak_watts"] - s["peak.switches"] / s["board.efficiency"]
                         : s["peak_watts"];
  const Term board =
      s.line("build.board", "USD", chips * s["board.price"] + watts * s["board.price_per_watt"]);
  s.line("build_usd", "USD", die + dram + package + scrap + board);
}

void add_price(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Buying them");
  const Term fixed = s["design.fixed_share"];
  const Term design = s.line("design_and_masks", "USD",
                             s[model.node + "design"] * (fixed + (1 - fixed) * s["area_mm2"] /
                                                                     s["design.reference_area"]) +
                                 s[model.node + "masks"]);
  const Term share = s.line("design_share", "USD", s["run.chips"] * design / s["volume"]);
  Term price = (s["build_usd"] + share) / (1 - s["margin"]);
  if (model.run.chips > 1) {
    const Term bandwidth = s["run.cable_bandwidth"];
    price = price + s.line("price.cables", "USD", s["run.cables"] * bandwidth * s["cable.price"]);
    if (model.has_switches()) {
      price = price + s.line("price.switches", "USD",
                             s["run.switch_ports"] * bandwidth * s["switch.port_price"]);
    }
  }
  s.line("price_usd", "USD", price);
}

void add_ownership(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Owning them");
  const auto hourly = [&](const char* name, Term rate) { return s.line(name, "USD/hour", rate); };
  // Straight-line depreciation leaves half the price owing, on average.
  const Term rate = s.line("capital_rate", "of the price an hour",
                           (1 / s["lifetime"] + s["interest"] / 2 + s["upkeep"]) / kHoursInYear);
  const Term boards = hourly("ownership.boards", s["price_usd"] * rate);
  const Term host = hourly("ownership.host", s["peak_watts"] * s["host.price_per_watt"] * rate);
  const Term host_watts = s.line("host_watts", "W", s["peak_watts"] * s["host.power"]);
  const Term facility = hourly("ownership.facility",
                               (s["peak_watts"] + host_watts) * s["facility.price"] *
                                   (1 / s["facility.lifetime"] + s["interest"] / 2) / kHoursInYear);
  const Term busy = s["utilisation"];
  const Term wall = s.line("wall_watts", "W",
                           (busy * s["average_watts"] + (1 - busy) * s["idle_watts"] + host_watts) /
                               s["supply.efficiency"]);
  const Term electricity =
      hourly("ownership.electricity", wall * s["pue"] / 1000 * s["electricity"]);
  const Term owning = hourly("ownership_usd_per_hour", boards + host + facility + electricity);
  const Term working = hourly("usd_per_busy_hour", owning / busy);
  const Term dollars = s.line("run_usd", "USD", working * s["run.seconds"] / 3600);
  s.line("samples_per_usd", "", s["run.samples"] / dollars);
}

void add_tokens(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Output tokens, prefill included");
  const Term tokens = s.line("run.output_tokens", "", model.run.output_tokens);
  s.line("joules_per_output_token", "J", s["energy_joules"] / tokens);
  s.line("usd_per_million_output_tokens", "USD", s["run_usd"] * 1e6 / tokens);
  const Term wall = s.line("wall_watts_at_full_load", "W",
                           (s["average_watts"] + s["host_watts"]) / s["supply.efficiency"]);
  const Term owning = s.line("usd_per_hour_at_full_load", "USD/hour",
                             s["ownership.boards"] + s["ownership.host"] + s["ownership.facility"] +
                                 wall * s["pue"] / 1000 * s["electricity"]);
  s.line("usd_per_million_output_tokens_at_full_load", "USD",
         owning * s["run.seconds"] / 3600 * 1e6 / tokens);
}

void add_rental(Sheet& s, const std::string& name, Term seconds, Term rent) {
  const std::string prefix = "baseline." + name + ".";
  const Term time = s.line(prefix + "seconds", "s", seconds);
  const Term price = s.line(prefix + "rental_usd_per_hour", "USD/hour", rent);
  s.line(prefix + "samples_per_usd", "", s["run.samples"] * 3600 / (time * price));
  s.line(prefix + "break_even_usd_per_hour", "USD/hour", price * time / s["run.seconds"]);
}

}  // namespace

void add_dollars(const Model& model) {
  add_build(model);
  add_price(model);
  add_ownership(model);
  if (model.run.output_tokens > 0) add_tokens(model);
}

void add_baselines(const Model& model) {
  Sheet& s = model.sheet;
  const Run& run = model.run;
  if (run.baseline) {
    s.section("Renting instead (measured by the user)");
    add_rental(s, "measured", run.baseline->seconds, run.baseline->usd_per_hour);
    return;
  }
  s.section("Renting a GPU instead (its roofline, from published peaks)");
  const Term flops = s.line("run.float_flops", "", run.float_flops);
  const Term int8_ops = s.line("run.int8_ops", "", run.int8_ops);
  const Term bytes = s.line("run.tensor_bytes", "", run.tensor_bytes);
  const Term held = s.line("run.held_bytes", "", run.held_bytes);
  const Term launches = s.line("run.launches", "", run.launches);
  for (const std::string name : {"H100", "A100"}) {
    const std::string gpu = name == "H100" ? "gpu.h100." : "gpu.a100.";
    s.line("memory_filled." + name, "", held / (s[gpu + "memory"] * kMiB * 1024));
    // Its caches may hold part of the tensors from one launch to the next.
    const Term seconds =
        max((flops / s[gpu + "peak_bf16"] + int8_ops / s[gpu + "peak_int8"]) / 1e12,
            (bytes - launches * s[gpu + "on_chip_memory"] * kMiB) / s[gpu + "bandwidth"] / 1e9);
    if (seconds.value > 0) add_rental(s, name, seconds, s[gpu + "rent"]);
  }
}

}  // namespace tilery::cost
