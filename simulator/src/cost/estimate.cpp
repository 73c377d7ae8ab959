// The facts that the model starts from, and the order of its parts.
#include <algorithm>

#include <fmt/core.h>

#include "cost/model.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/link_topology.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::cost {
namespace {

using arch::Counter;

constexpr double kGiB = 1 << 30;

std::string node_prefix(const arch::ChipSpec& chip, const Assumptions& assumptions) {
  const double nanometres = chip.process.node * 1e9;
  const std::string name = fmt::format("{:g}nm", nanometres);
  const std::vector<std::string> known = assumptions.nodes();
  if (std::ranges::count(known, name) > 0) return fmt::format("node.{}.", name);
  throw Error(fmt::format("process.node is {:g} nm, and the assumptions know only the nodes {}",
                          nanometres, arch::join(known)));
}

void add_chip(Sheet& sheet, const arch::ChipSpec& chip) {
  const auto fact = [&](const std::string& name, const char* unit, auto value, double scale = 1) {
    sheet.line("chip." + name, unit, static_cast<double>(value) / scale);
  };
  const auto& core = chip.core;
  const bool has_shared_sram = chip.shared_sram.size > 0;
  sheet.section("The chip");
  fact("clock", "GHz", chip.clock, 1e9);
  fact("cores", "", core.count);
  fact("rows", "", core.matrix.rows);
  fact("columns", "over a core's arrays", core.matrix.count * core.matrix.columns);
  fact("lanes", "", core.vector.lanes);
  fact("accumulators", "MiB", core.accumulators.size, kMiB);
  fact("scratchpad", "MiB", core.scratchpad.size, kMiB);
  fact("scratchpad_banks", "", core.scratchpad.banks);
  fact("scratchpad_width", "B/cycle", chip.scratchpad_width());
  fact("scratchpad_sections", "", arch::ceil_div(core.scratchpad.size, chip.scratchpad_section()));
  fact("accumulator_width", "B/cycle", chip.accumulator_width());
  fact("accumulator_sections", "",
       arch::ceil_div(core.accumulators.size, chip.accumulator_section()));
  fact("instruction_buffer", "B", core.instruction_buffer);
  fact("queue_depth", "", core.queue_depth);
  fact("requests", "in flight", core.requests_in_flight);
  fact("request_size", "B", chip.network.request_size);
  fact("port_width", "B/cycle", chip.network.port_width);
  if (const arch::NocTopology& noc = arch::NocTopology::of(chip); noc.routers(chip) > 0) {
    fact("routers", "", noc.routers(chip));
    fact("hops", "from a core to memory, on average",
         (has_shared_sram ? noc.to_shared_sram(chip) : noc.to_dram(chip)).hops);
  }
  fact("shared_sram", "MiB", chip.shared_sram.size, kMiB);
  fact("shared_banks", "", has_shared_sram ? chip.shared_sram.banks : 0);
  fact("shared_bank_width", "B/cycle", chip.shared_sram.bank_width);
  fact("dram_channels", "", chip.dram.channels);
  fact("dram_bandwidth", "GB/s", chip.dram_bandwidth(), 1e9);
  fact("dram_capacity", "GiB", chip.dram.capacity, kGiB);
  fact("host_bandwidth", "GB/s", chip.host_link.bandwidth, 1e9);
  fact("link_bandwidth", "GB/s leaving, over all links",
       static_cast<double>(chip.links.count) * chip.links.bandwidth, 1e9);
}

void add_run(Sheet& sheet, const arch::ChipSpec& chip, const Run& run) {
  sheet.section("The run (simulated)");
  sheet.line("run.chips", "", static_cast<double>(run.chips));
  sheet.line("run.seconds", "s, end to end", run.seconds);
  sheet.line("run.samples", "", run.samples);
  for (const arch::ElementType type : chip.core.matrix.types) {
    sheet.line(fmt::format("run.{}_macs", arch::element_type_name(type)), "", run.macs.at(type));
  }
  for (const Counter counter :
       {Counter::matrix_busy, Counter::vector_lane_ops, Counter::instructions,
        Counter::accumulator_bytes, Counter::scratchpad_bytes, Counter::shared_sram_bytes,
        Counter::network_bytes, Counter::dram_read_bytes, Counter::dram_write_bytes,
        Counter::link_bytes, Counter::link_forwarded_bytes}) {
    sheet.line(fmt::format("run.{}", arch::kCounterNames.at(static_cast<size_t>(counter))), "",
               static_cast<double>(run.counters[counter]));
  }
  if (arch::NocTopology::of(chip).routers(chip) > 0) {
    sheet.line("run.network_hop_bytes", "",
               static_cast<double>(run.counters[Counter::network_hop_bytes]));
  }
  sheet.line("run.transfer_bytes", "", run.transfer_bytes);
  if (run.chips == 1) return;
  // Idle chips are wired too.
  const auto topology = arch::LinkTopology::make(chip, run.chips);
  sheet.line("run.cables", "", static_cast<double>(topology->cables()));
  sheet.line("run.switch_ports", "", static_cast<double>(topology->switch_ports()));
  sheet.line("run.cable_bandwidth", "GB/s, each way", chip.links.bandwidth / 1e9);
}

}  // namespace

Estimate estimate(const arch::ChipSpec& chip, const Run& run, const Assumptions& assumptions) {
  Sheet sheet(assumptions);
  try {
    const Model model{sheet, chip, run, node_prefix(chip, assumptions),
                      fmt::format("dram.{}.", chip.dram.kind)};
    add_chip(sheet, chip);
    add_run(sheet, chip, run);
    add_area(model);
    add_energy(model);
    add_dollars(model);
    add_baselines(model);
    return sheet.finish("run_usd");
  } catch (const Error& error) {
    throw Error(fmt::format("the chip '{}' cannot be priced: {}", chip.name, error.what()));
  }
}

}  // namespace tilery::cost
