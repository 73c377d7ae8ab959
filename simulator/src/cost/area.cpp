// The die, and the limits that physics sets on it.
#include <fmt/core.h>

#include <cmath>

#include "cost/model.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::cost {
namespace {

using arch::Type;

void add_process(const Model& model) {
  Sheet& s = model.sheet;
  const Term nominal = s[model.node + "clock"];
  const Term limit = s[model.node + "max_clock"];
  if (s["chip.clock"].value > limit.value) {
    throw Error(fmt::format(
        "its clock of {:g} GHz is over the node's limit of {:g} GHz ({}max_clock). The core closes "
        "timing at {:g} GHz there, and a higher voltage and larger logic buy no more than that "
        "limit",
        s["chip.clock"].value, limit.value, model.node, nominal.value));
  }
  const Term speed = s.line("speed", "of nominal", s["chip.clock"] / nominal);
  s.line("voltage", "of nominal", max(s["voltage.floor"], 1 + s["voltage.slope"] * (speed - 1)));
  s.line("logic_area", "mm2 for a million transistors",
         s["logic.overhead"] * (1 + s["logic.growth"] * max(0, speed - 1)) /
             s[model.node + "logic_density"]);
  s.line("sram_area", "mm2/MiB", s[model.node + "sram_cell"] * 8.388608 * s["sram.overhead"]);
}

// Over a bf16 element's. The widest float sets the multiplier and the registers, and each narrow
// type adds to those.
Term element_size(const Model& model) {
  Sheet& s = model.sheet;
  if (!model.has_float_arrays()) return s["matrix.size.int8"];
  const auto has = [&](Type::Code type) { return model.chip.has_matrix_type(type); };
  Term size = 1;
  if (has(Type::fp32) || has(Type::fp16)) {
    size = s[has(Type::fp32) ? "matrix.size.fp32" : "matrix.size.fp16"];
  }
  for (const arch::ElementType type : model.chip.core.matrix.types) {
    size = model.plus_added(size, "matrix.size.added_", type);
  }
  return size;
}

// In transistors. A crossbar joins each core to every bank, every channel and every other core.
Term add_switches(const Model& model) {
  Sheet& s = model.sheet;
  if (model.has_routers()) {
    return s.line("routers", "transistors",
                  s["chip.routers"] * s["chip.port_width"] * s["network.router"]);
  }
  const Term cores = s["chip.cores"];
  return s.line("crossbar", "transistors",
                cores * s["chip.port_width"] *
                    ((s["chip.shared_banks"] + s["chip.dram_channels"]) * s["network.crosspoint"] +
                     (cores - 1) * s["network.core_crosspoint"]));
}

Term add_logic(const Model& model) {
  Sheet& s = model.sheet;
  const Term cores = s["chip.cores"];
  const auto logic = [&](const char* name, Term transistors) {
    return s.line(name, "mm2", transistors / 1e6 * s["logic_area"]);
  };
  const Term size = s.line("element_size", "of bf16's", element_size(model));
  const Term element = s.line("element", "transistors", s["matrix.element"] * size);
  const Term matrix = logic(
      "area.matrix", cores * s["chip.columns"] * (s["chip.rows"] * element + s["matrix.column"]));
  const Term vector = logic("area.vector", cores * s["chip.lanes"] * s["vector.lane"]);
  const Term control = logic("area.control", cores * s["core.control"] + s["die.control"]);
  const Term ports =
      s.line("ports", "B/cycle",
             cores * (s["chip.scratchpad_width"] + 4 * s["chip.columns"] + s["chip.port_width"]) +
                 s["chip.shared_banks"] * s["chip.shared_bank_width"]);
  // Each port is joined to each section. The scratchpad has six, and one more for fp4's scales.
  const double scratchpad_ports = model.chip.has_matrix_type(Type::fp4) ? 7 : 6;
  const Term joins = s.line(
      "section_ports", "B/cycle",
      cores * (scratchpad_ports * s["chip.scratchpad_width"] * s["chip.scratchpad_sections"] +
               3 * s["chip.accumulator_width"] * s["chip.accumulator_sections"]));
  const Term network =
      logic("area.network",
            ports * s["network.port"] + joins * s["network.section_port"] + add_switches(model));
  return s.line("all_logic", "mm2", matrix + vector + control + network);
}

Term add_memories(const Model& model) {
  Sheet& s = model.sheet;
  const Term cores = s["chip.cores"];
  const auto sram = [&](const char* name, Term mebibytes) {
    return s.line(name, "mm2", mebibytes * s["sram_area"]);
  };
  const auto banked = [&](const char* size, const char* banks) {
    return s[size] + s[banks] * s["sram.bank"] / kMiB;
  };
  // A section's even and odd lines lie apart, in macros that are at most 64 bytes wide.
  const auto local = [&](Term mebibytes, const std::string& kind) {
    const Term macros =
        2 * s["chip." + kind + "_sections"] * max(1, s["chip." + kind + "_width"] / 64);
    return cores * (mebibytes + macros * s["sram.macro"] / kMiB) * s["sram." + kind + "_ports"];
  };
  const Term accumulators =
      sram("area.accumulators", local(banked("chip.accumulators", "chip.columns"), "accumulator"));
  const Term scratchpad = sram(
      "area.scratchpad", local(banked("chip.scratchpad", "chip.scratchpad_banks"), "scratchpad"));
  const Term shared = sram("area.shared_sram", banked("chip.shared_sram", "chip.shared_banks"));
  const Term buffers =
      sram("area.buffers",
           cores *
               (2 * s["chip.requests"] * s["chip.request_size"] + s["chip.instruction_buffer"] +
                s["chip.queue_depth"] * s["core.queue_entry"] +
                s["chip.lanes"] * s["vector.memory"] + s["core.buffers"]) /
               kMiB);
  return s.line("all_sram", "mm2", accumulators + scratchpad + shared + buffers);
}

Term add_phys(const Model& model) {
  Sheet& s = model.sheet;
  // A channel that is faster than its standard allows is paid for as several.
  const Term channels =
      max(s["chip.dram_channels"], s["chip.dram_bandwidth"] / s[model.dram + "channel_bandwidth"]);
  const bool stacked = model.has_stacked_dram();
  const Term phys =
      s.line("dram_phys", stacked ? "stacks" : "channels",
             ceil(stacked ? channels / s[model.dram + "channels_per_stack"] : channels));
  const double most = phys.value * s[model.dram + "capacity"].value;
  if (s["chip.dram_capacity"].value > most) {
    s.caution("dram_capacity", s["chip.dram_capacity"].value / most,
              fmt::format("Its DRAM interface can hold {:g} GiB ({}capacity), so {:g} GiB would "
                          "need more channels "
                          "than are priced.",
                          most, model.dram, s["chip.dram_capacity"].value));
  }
  const Term dram =
      s.line("area.dram_phy", "mm2",
             phys * (s[model.dram + "phy_area"] +
                     s[model.dram + "controller"] / 1e6 / s[model.node + "logic_density"]));
  const Term host =
      s.line("area.host_phy", "mm2", s["chip.host_bandwidth"] * s["host_link.phy_area"]);
  const Term links = s.line("area.link_phy", "mm2", s["chip.link_bandwidth"] * s["link.phy_area"]);
  return s.line("all_phys", "mm2", dram + host + links);
}

void check_edge(const Model& model) {
  Sheet& s = model.sheet;
  const Term needed = s.line("edge_needed", "mm",
                             s["dram_phys"] * s[model.dram + "phy_edge"] +
                                 s["chip.host_bandwidth"] * s["host_link.phy_edge"] +
                                 s["chip.link_bandwidth"] * s["link.phy_edge"]);
  const Term usable = s.line("edge_usable", "mm", 4 * sqrt(s["area_mm2"]) * s["die.usable_edge"]);
  if (needed.value <= usable.value) return;
  const double area = s["area_mm2"].value;
  const double enough = area * std::pow(needed.value / usable.value, 2);
  const std::string remedy =
      enough + 1 > s["die.reticle"].value
          ? "no die within the reticle has enough"
          : fmt::format("cost.die.padding={:.0f} pays for a die that has enough",
                        std::ceil(enough - area + s["die.padding"].value));
  throw Error(fmt::format(
      "its DRAM and link PHYs need {:.1f} mm of die edge, and its die of {:.1f} mm2 offers "
      "{:.1f} mm; {}",
      needed.value, area, usable.value, remedy));
}

}  // namespace

void add_area(const Model& model) {
  Sheet& s = model.sheet;
  s.section("Area");
  add_process(model);
  const Term logic = add_logic(model);
  const Term sram = add_memories(model);
  const Term phys = add_phys(model);
  const Term overhead =
      s.line("area.overhead", "mm2", (logic + sram + phys) * s["die.overhead"] + s["die.padding"]);
  const Term area = s.line("area_mm2", "mm2", logic + sram + phys + overhead);
  if (area.value > s["die.reticle"].value) {
    throw Error(
        fmt::format("its die of {:.0f} mm2 is over the reticle limit of {:g} mm2 (die.reticle)",
                    area.value, s["die.reticle"].value));
  }
  check_edge(model);
}

}  // namespace tilery::cost
