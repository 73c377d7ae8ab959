#include "memory/memory_system.hpp"

#include <string>

#include "tilery/arch/address.hpp"
#include "values/value_queue.hpp"

namespace tilery::simulator {

using arch::Counter;
using sc_core::sc_module_name;
using sc_core::sc_time;
using tlm::tlm_generic_payload;

SharedSram::SharedSram(const arch::ChipSpec& chip)
    : block_bits_(log2_floor(chip.network.request_size)),
      interleave_(chip.shared_sram.banks, (chip.shared_sram.size >> block_bits_) + 1),
      width_(chip.shared_sram.bank_width),
      latency_(chip.shared_sram.latency),
      banks_(chip.shared_sram.banks) {}

void SharedSram::restart() {
  for (Resource& bank : banks_) bank.clear();
  bytes_ = 0;
}

[[gnu::always_inline]] inline Cycle SharedSram::serve(Cycle at, int64_t address, int64_t bytes) {
  bytes_ += bytes;
  Resource& bank = banks_[interleave_.place(address >> block_bits_).way];
  return bank.use(at, width_.ceil(bytes)) + latency_;
}

void SharedSram::add_counters(arch::Counters& counters) const {
  for (const Resource& bank : banks_) {
    counters[Counter::shared_sram_busy] += bank.busy();
    counters[Counter::shared_sram_stall] += bank.stall();
  }
  counters[Counter::shared_sram_bytes] += bytes_;
}

Dram::Dram(const arch::ChipSpec& chip)
    : block_bits_(log2_floor(chip.network.request_size)),
      burst_bits_(log2_floor(chip.dram.burst_size)),
      row_block_bits_(log2_floor(chip.dram.row_size) - block_bits_),
      ticks_per_cycle_(DramChannel::ticks_per_second(chip.dram) / chip.clock),
      cycles_per_tick_(1 / ticks_per_cycle_),
      interleave_(chip.dram.channels, (chip.dram.capacity >> block_bits_) + 1),
      channels_(chip.dram.channels, DramChannel(chip.dram)) {}

DramChannel::Tick Dram::to_tick(Cycle cycle) const {
  return whole(static_cast<double>(cycle) * ticks_per_cycle_);
}

Cycle Dram::to_cycle(DramChannel::Tick tick) const {
  return whole(static_cast<double>(tick) * cycles_per_tick_);
}

void Dram::restart() {
  for (DramChannel& channel : channels_) channel.restart();
}

[[gnu::always_inline]] inline Cycle Dram::serve(Cycle at, int64_t address, int64_t bytes,
                                                bool is_write) {
  const int64_t bursts = ((address + bytes - 1) >> burst_bits_) - (address >> burst_bits_) + 1;
  const auto [way, line] = interleave_.place(address >> block_bits_);
  const int64_t row = line >> row_block_bits_;

  const DramChannel::Tick arrival = to_tick(at);
  const DramChannel::Tick done = is_write ? channels_[way].write(arrival, row, bursts)
                                          : channels_[way].read(arrival, row, bursts);
  return done == arrival ? at : std::max(at, to_cycle(done));
}

Cycle Dram::flush(Cycle now) {
  const DramChannel::Tick begin = to_tick(now);
  DramChannel::Tick done = begin;
  for (DramChannel& channel : channels_) done = std::max(done, channel.flush(begin));
  return done == begin ? now : std::max(now, to_cycle(done));
}

void Dram::add_counters(arch::Counters& counters) const {
  int64_t bursts = 0;
  DramChannel::Tick stall = 0;
  for (const DramChannel& channel : channels_) {
    const DramChannel::Totals& totals = channel.totals();
    counters[Counter::dram_read_bytes] += totals.read_bursts << burst_bits_;
    counters[Counter::dram_write_bytes] += totals.write_bursts << burst_bits_;
    counters[Counter::dram_row_hits] += totals.row_hits;
    counters[Counter::dram_row_misses] += totals.row_misses;
    bursts += totals.read_bursts + totals.write_bursts;
    stall += totals.stall;
  }
  counters[Counter::dram_busy] += to_cycle(bursts * DramChannel::kBurstTicks);
  counters[Counter::dram_stall] += to_cycle(stall);
}

NetworkPort::NetworkPort(const sc_module_name& name, const Kernel& kernel,
                         const arch::ChipSpec& chip, Owner owner, Memories& behind)
    : Target(name, kernel),
      owner_(owner),
      behind_(behind),
      width_(chip.network.port_width),
      lane_mask_(chip.network.port_width - 1),
      latency_(chip.network.latency) {}

void NetworkPort::restart() {
  inward_.clear();
  outward_.clear();
  bytes_ = 0;
}

// A byte keeps its lane of the port, so an unaligned request can take one beat more.
[[gnu::always_inline]] inline Cycle NetworkPort::carry(Resource& link, Cycle at, int64_t address,
                                                       int64_t bytes) {
  if (owner_ == Owner::host) return at;
  bytes_ += bytes;
  return link.use(at, width_.ceil((address & lane_mask_) + bytes));
}

void NetworkPort::b_transport(tlm_generic_payload& payload, sc_time& delay) {
  if (payload.get_data_ptr() != nullptr) transport_dbg(payload);
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
  const auto address = static_cast<int64_t>(payload.get_address());
  const int64_t bytes = payload.get_data_length();
  const bool is_write = payload.is_write();

  Cycle at = kernel_.after(delay);
  if (is_write) at = carry(outward_, at, address, bytes);
  at += latency_;
  at = address < arch::kSharedSramBase
           ? behind_.dram.serve(at, address, bytes, is_write)
           : behind_.shared_sram.serve(at, address - arch::kSharedSramBase, bytes);
  at += latency_;
  if (!is_write) at = carry(inward_, at, address, bytes);
  delay = kernel_.until(at);
}

unsigned NetworkPort::transport_dbg(tlm_generic_payload& payload) {
  const auto address = static_cast<int64_t>(payload.get_address());
  auto* const data = reinterpret_cast<std::byte*>(payload.get_data_ptr());
  if (payload.is_read()) {
    behind_.values.read(address, data, payload.get_data_length());
  } else {
    behind_.values.write(address, data, payload.get_data_length());
  }
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
  return payload.get_data_length();
}

void NetworkPort::add_counters(arch::Counters& counters) const {
  counters[Counter::network_in_busy] += inward_.busy();
  counters[Counter::network_out_busy] += outward_.busy();
  counters[Counter::network_stall] += inward_.stall() + outward_.stall();
  counters[Counter::network_bytes] += bytes_;
}

MemorySystem::MemorySystem(const sc_module_name& name, const Kernel& kernel,
                           const arch::ChipSpec& chip, ValueQueue& values)
    : sc_module(name), memories_{Dram(chip), SharedSram(chip), values} {
  for (int64_t i = 0; i <= chip.core.count; ++i) {
    const auto owner = i < chip.core.count ? NetworkPort::Owner::core : NetworkPort::Owner::host;
    const std::string port_name = "port" + std::to_string(i);
    ports_.push_back(
        std::make_unique<NetworkPort>(port_name.c_str(), kernel, chip, owner, memories_));
  }
}

void MemorySystem::restart() {
  memories_.dram.restart();
  memories_.shared_sram.restart();
  for (const auto& port : ports_) port->restart();
}

void MemorySystem::add_counters(arch::Counters& counters) const {
  memories_.dram.add_counters(counters);
  memories_.shared_sram.add_counters(counters);
  for (const auto& port : ports_) port->add_counters(counters);
}

}  // namespace tilery::simulator
