#include "memory/memory_system.hpp"

#include <string>

#include "values/value_queue.hpp"

namespace tilery::simulator {

using sc_core::sc_module_name;
using sc_core::sc_time;
using tlm::tlm_generic_payload;

NetworkPort::NetworkPort(const sc_module_name& name, const Kernel& kernel,
                         const arch::ChipSpec& chip, int number, Memories& behind)
    : sc_module(name),
      kernel_(kernel),
      behind_(behind),
      route_(chip, number, behind.dram, behind.shared_sram, *behind.noc, behind.cores) {
  socket.register_b_transport(this, &NetworkPort::b_transport);
  socket.register_transport_dbg(this, &NetworkPort::transport_dbg);
}

void NetworkPort::b_transport(tlm_generic_payload& payload, sc_time& delay) {
  if (payload.get_data_ptr() != nullptr) transport_dbg(payload);
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
  const auto address = static_cast<int64_t>(payload.get_address());
  const int64_t bytes = payload.get_data_length();
  const Cycle at = kernel_.after(delay);
  delay = kernel_.until(payload.is_write() ? route_.write(at, address, bytes)
                                           : route_.read(at, address, bytes));
}

unsigned NetworkPort::transport_dbg(tlm_generic_payload& payload) {
  const int64_t address = behind_.base + static_cast<int64_t>(payload.get_address());
  auto* const data = reinterpret_cast<std::byte*>(payload.get_data_ptr());
  if (payload.is_read()) {
    behind_.values.read(address, data, payload.get_data_length());
  } else {
    behind_.values.write(address, data, payload.get_data_length());
  }
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
  return payload.get_data_length();
}

MemorySystem::MemorySystem(const sc_module_name& name, const Kernel& kernel,
                           const arch::ChipSpec& chip, ValueQueue& values, int64_t place)
    : sc_module(name),
      memories_{Dram(chip), SharedSram(chip), values, arch::chip_base(place), Noc::make(chip)} {
  for (int i = 0; i <= chip.core.count; ++i) {
    const std::string port_name = "port" + std::to_string(i);
    ports_.push_back(std::make_unique<NetworkPort>(port_name.c_str(), kernel, chip, i, memories_));
    if (i < chip.core.count) memories_.cores.push_back(&ports_.back()->route());
  }
}

void MemorySystem::restart(const Gauge& gauge) {
  memories_.dram.restart(gauge);
  memories_.shared_sram.restart(gauge);
  memories_.noc->restart();
  for (const auto& port : ports_) port->route().restart();
}

void MemorySystem::add_counters(arch::Counters& counters) const {
  memories_.dram.add_counters(counters);
  memories_.shared_sram.add_counters(counters);
  memories_.noc->add_counters(counters);
  for (const auto& port : ports_) port->route().add_counters(counters);
}

}  // namespace tilery::simulator
