// What each event takes, what is drawn with no events, and so the run's energy and the peak power.
#include <fmt/core.h>

#include <optional>

#include "cost/model.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::cost {
namespace {

constexpr double kPico = 1e-12;

std::string mac_line(arch::ElementType type) {
  return fmt::format("{}_mac", arch::element_type_name(type));
}

/// An element's multiply-adds in a cycle.
double mac_rate(const arch::ChipSpec& chip, arch::ElementType type) {
  return static_cast<double>(arch::pass_depth(chip, type) * arch::values_per_element(type)) /
         static_cast<double>(chip.core.matrix.rows * arch::row_interval(type));
}

// Operands and sums also pass through the logic that an element has for its other types. fp4's
// is isolated.
void add_mac_energies(const Model& model) {
  Sheet& s = model.sheet;
  Term size = s["element_size"];
  if (model.chip.has_matrix_type(arch::Type::fp4)) size = size - s["matrix.size.added_fp4"];
  const Term others =
      s.line("other_types", "pJ/cycle at 7 nm", s["matrix.energy.other_types"] * max(0, size - 1));
  for (const arch::ElementType type : model.chip.core.matrix.types) {
    Term own = s[fmt::format("matrix.energy.{}", arch::element_type_name(type))];
    if (model.has_float_arrays()) own = model.plus_added(own, "matrix.energy.added_", type);
    s.line(mac_line(type), "pJ at 7 nm", own + others / mac_rate(model.chip, type));
  }
}

void add_event_energies(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Energy of one event");
  const Term squared = pow(s["voltage"], 2);
  const Term scale = s.line("switching", "of 7 nm's", s[model.node + "energy"] * squared);
  add_mac_energies(model);
  const auto sram = [&](const char* name, Term bank_size) {
    s.line(name, "pJ/B", (s["sram.energy"] + s["sram.wire_energy"] * sqrt(bank_size)) * scale);
  };
  sram("accumulator_byte", s["chip.accumulators"] / s["chip.columns"]);
  sram("scratchpad_byte", s["chip.scratchpad"] / s["chip.scratchpad_banks"]);
  sram("shared_sram_byte", s["chip.shared_sram"] / max(1, s["chip.shared_banks"]));
  // A millimetre of wire takes about the same at every node.
  const Term wire = s["network.energy"] * squared;
  if (model.has_routers()) {
    const Term hop =
        s.line("hop_byte", "pJ/B",
               wire * sqrt(s["area_mm2"] / s["chip.routers"]) + s["network.router_energy"] * scale);
    s.line("network_byte", "pJ/B", hop * s["chip.hops"]);
    return;
  }
  // A byte goes half the die's side, and in and out of the crossbar past all its other ports.
  s.line("network_byte", "pJ/B",
         wire * (sqrt(s["area_mm2"]) / 2 +
                 s["network.crossbar_span"] * sqrt(s["crossbar"] / 1e6 * s["logic_area"])));
}

void add_idle_power(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Power of one chip and its DRAM");
  const Term leakage =
      s.line("idle.leakage", "W",
             (s["all_logic"] + s["all_sram"] * s["sram.leakage"]) * s[model.node + "leakage"] *
                 pow(s["voltage"], s["voltage.leakage_exponent"]));
  const Term clock =
      s.line("idle.clock", "W",
             s["all_logic"] * s["logic.clock_power"] * s["chip.clock"] * pow(s["voltage"], 2));
  const Term phys = s.line("idle.phys", "W", s["all_phys"] * s["phy.idle_power"]);
  const Term dram = s.line("idle.dram", "W", s["chip.dram_capacity"] * s["dram.idle_power"]);
  s.line("idle", "W", leakage + clock + phys + dram);
}

// Of the heaviest sustained load, which is what a board is built for. The arrays are one load, and
// the lanes and the traffic another; no kernel keeps both at their full rates.
void add_peak_power(const Model& model) {
  Sheet& s = model.sheet;
  std::optional<Term> arithmetic;  // of one element in one cycle, in its costliest type
  for (const arch::ElementType type : model.chip.core.matrix.types) {
    const Term energy = mac_rate(model.chip, type) * s[mac_line(type)];
    arithmetic = arithmetic ? max(*arithmetic, energy) : energy;
  }
  const Term gigacycles = s["chip.cores"] * s["chip.clock"];
  const Term arrays =
      s.line("peak.arrays", "W",
             gigacycles *
                 (s["chip.rows"] * s["chip.columns"] *
                      (arithmetic.value_or(0) + s["matrix.energy.element"]) * s["switching"] +
                  8 * s["chip.columns"] * s["accumulator_byte"] +
                  2 * s["chip.rows"] * s["scratchpad_byte"]) /
                 1000);
  const Term lanes =
      s.line("peak.lanes", "W",
             gigacycles * s["chip.lanes"] *
                 (s["vector.energy"] * s["switching"] + 4 * s["scratchpad_byte"]) / 1000);
  const Term onward = s["network_byte"] + s["scratchpad_byte"];
  const Term traffic =
      s.line("peak.traffic", "W",
             (model.chip.shared_sram.size == 0
                  ? s["chip.dram_bandwidth"] * onward
                  : gigacycles * s["chip.port_width"] * (s["shared_sram_byte"] + onward)) /
                 1000);
  const Term overlap = s["peak.overlap"];
  const Term cores =
      s.line("peak.cores", "W",
             max(arrays + overlap * (lanes + traffic), overlap * arrays + lanes + traffic));
  const Term links = s.line("peak.links", "W",
                            8 *
                                (s["chip.link_bandwidth"] * s["link.energy"] +
                                 s["chip.host_bandwidth"] * s["host_link.energy"]) /
                                1000);
  const Term die = s.line("peak.die", "W", cores + links + s["idle"] - s["idle.dram"]);
  s.line("peak.dram", "W",
         8 * s["chip.dram_bandwidth"] * s[model.dram + "energy"] / 1000 + s["idle.dram"]);
  const double density = die.value / s["area_mm2"].value;
  if (density > s["die.max_power_density"].value) {
    s.caution(
        "power_density", density / s["die.max_power_density"].value,
        fmt::format("At its peak the die draws {:.2f} W/mm2, over the {:g} that can be cooled "
                    "(die.max_power_density). It would throttle, which is not simulated.",
                    density, s["die.max_power_density"].value));
  }
}

Term add_run_energy(const Model& model) {
  Sheet& s = model.sheet;
  std::optional<Term> sum;
  const auto part = [&](const std::string& name, Term joules) {
    const Term named = s.line("energy." + name, "J", joules);
    sum = sum ? *sum + named : named;
  };
  // A busy array clocks all its elements, whether or not the tile fills them.
  Term matrix =
      s["run.matrix_busy"] * s["chip.rows"] * s["chip.columns"] * s["matrix.energy.element"];
  for (const arch::ElementType type : model.chip.core.matrix.types) {
    if (model.run.macs.at(type) == 0) continue;
    matrix =
        matrix + s[fmt::format("run.{}_macs", arch::element_type_name(type))] * s[mac_line(type)];
  }
  part("matrix", matrix * s["switching"] * kPico);
  part("vector", s["run.vector_lane_ops"] * s["vector.energy"] * s["switching"] * kPico);
  part("control", s["run.instructions"] * s["core.instruction_energy"] * s["switching"] * kPico);
  part("accumulators", s["run.accumulator_bytes"] * s["accumulator_byte"] * kPico);
  part("scratchpad", s["run.scratchpad_bytes"] * s["scratchpad_byte"] * kPico);
  Term sram_bytes = s["run.shared_sram_bytes"];
  if (!model.chip.has_dram()) sram_bytes = sram_bytes + s["run.transfer_bytes"];
  part("shared_sram", sram_bytes * s["shared_sram_byte"] * kPico);
  part("network", model.has_routers() ? s["run.network_hop_bytes"] * s["hop_byte"] * kPico
                                      : s["run.network_bytes"] * s["network_byte"] * kPico);
  // The counters stop at the program's ends, but its inputs and outputs cross the DRAM pins too.
  Term pin_bytes = s["run.dram_read_bytes"] + s["run.dram_write_bytes"];
  if (model.chip.has_dram()) pin_bytes = pin_bytes + s["run.transfer_bytes"];
  part("dram", pin_bytes * 8 * s[model.dram + "energy"] * kPico);
  part("host_link", s["run.transfer_bytes"] * 8 * s["host_link.energy"] * kPico);
  const Term forwarded = s["run.link_forwarded_bytes"];
  part("link", (s["run.link_bytes"] + forwarded) * 8 * s["link.energy"] * kPico);
  if (model.has_switches()) {
    part("switches",
         forwarded * 8 * s["switch.energy"] * kPico + s["idle.switches"] * s["run.seconds"]);
  }
  part("leakage", s["run.chips"] * s["idle.leakage"] * s["run.seconds"]);
  part("idle",
       s["run.chips"] * (s["idle.clock"] + s["idle.phys"] + s["idle.dram"]) * s["run.seconds"]);
  return sum.value_or(0);
}

}  // namespace

void add_energy(const Model& model) {
  Sheet& s = model.sheet;
  add_event_energies(model);
  add_idle_power(model);
  add_peak_power(model);
  s.section("Energy and power of all the boards");
  Term idle = s["run.chips"] * s["idle"];
  Term peak = s["run.chips"] * (s["peak.die"] + s["peak.dram"]);
  if (model.has_switches()) {
    const Term ports = s["run.switch_ports"] * s["run.cable_bandwidth"];
    const Term at_rest = s.line("idle.switches", "W", ports * s["switch.idle_power"]);
    idle = idle + at_rest;
    peak = peak + s.line("peak.switches", "W",
                         8 * ports * (s["switch.energy"] + s["link.energy"]) / 1000 + at_rest);
  }
  const Term delivered = s.line("delivered", "J", add_run_energy(model));
  const Term efficiency = s["board.efficiency"];
  const Term lost = s.line("energy.regulators", "J", delivered * (1 / efficiency - 1));
  const Term joules = s.line("energy_joules", "J", delivered + lost);
  s.line("average_watts", "W", joules / s["run.seconds"]);
  s.line("idle_watts", "W", idle / efficiency);
  s.line("peak_watts", "W", peak / efficiency);
}

}  // namespace tilery::cost
