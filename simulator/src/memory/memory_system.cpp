#include "memory/memory_system.hpp"

#include <string>
#include <utility>

#include "tilery/arch/address.hpp"

namespace tilery::simulator {

using arch::Counter;
using sc_core::sc_module_name;
using sc_core::sc_time;
using tlm::tlm_generic_payload;

unsigned Memory::transport_dbg(tlm_generic_payload& payload) {
  if (auto* data = reinterpret_cast<std::byte*>(payload.get_data_ptr())) {
    if (payload.is_read()) {
      contents_.read(payload.get_address(), data, payload.get_data_length());
    } else {
      contents_.write(payload.get_address(), data, payload.get_data_length());
    }
  }
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
  return payload.get_data_length();
}

SharedSram::SharedSram(const sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip)
    : Memory(name, kernel),
      block_bits_(log2_floor(chip.network.request_size)),
      interleave_(chip.shared_sram.banks),
      width_(chip.shared_sram.bank_width),
      latency_(chip.shared_sram.latency),
      banks_(chip.shared_sram.banks) {}

void SharedSram::restart() {
  for (Resource& bank : banks_) bank.clear();
  bytes_ = 0;
}

void SharedSram::b_transport(tlm_generic_payload& payload, sc_time& delay) {
  const int64_t bytes = transport_dbg(payload);
  const auto block = static_cast<int64_t>(payload.get_address() >> block_bits_);
  Resource& bank = banks_[interleave_.place(block).way];
  delay = kernel_.until(bank.use(kernel_.after(delay), width_.ceil(bytes)) + latency_);
  bytes_ += bytes;
}

void SharedSram::add_counters(arch::Counters& counters) const {
  for (const Resource& bank : banks_) {
    counters[Counter::shared_sram_busy] += bank.busy();
    counters[Counter::shared_sram_stall] += bank.stall();
  }
  counters[Counter::shared_sram_bytes] += bytes_;
}

Dram::Dram(const sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip)
    : Memory(name, kernel),
      block_bits_(log2_floor(chip.network.request_size)),
      burst_bits_(log2_floor(chip.dram.burst_size)),
      row_block_bits_(log2_floor(chip.dram.row_size) - block_bits_),
      ticks_per_cycle_(DramChannel::ticks_per_second(chip.dram) / chip.clock),
      cycles_per_tick_(1 / ticks_per_cycle_),
      interleave_(chip.dram.channels),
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

void Dram::b_transport(tlm_generic_payload& payload, sc_time& delay) {
  const auto first = static_cast<int64_t>(payload.get_address());
  const int64_t last = first + transport_dbg(payload) - 1;
  const int64_t bursts = (last >> burst_bits_) - (first >> burst_bits_) + 1;
  const auto [way, line] = interleave_.place(first >> block_bits_);
  const int64_t row = line >> row_block_bits_;

  const Cycle at = kernel_.after(delay);
  const DramChannel::Tick arrival = to_tick(at);
  const DramChannel::Tick done = payload.is_read() ? channels_[way].read(arrival, row, bursts)
                                                   : channels_[way].write(arrival, row, bursts);
  delay = kernel_.until(done == arrival ? at : std::max(at, to_cycle(done)));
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
                         const arch::ChipSpec& chip, Owner owner, const Dram& behind)
    : Target(name, kernel),
      owner_(owner),
      dram_contents_(behind.contents()),
      width_(chip.network.port_width),
      lane_mask_(chip.network.port_width - 1),
      latency_(chip.network.latency) {}

void NetworkPort::restart() {
  inward_.clear();
  outward_.clear();
  bytes_ = 0;
}

InitiatorSocket& NetworkPort::route(tlm_generic_payload& payload) {
  if (payload.get_address() < arch::kSharedSramBase) return dram;
  payload.set_address(payload.get_address() - arch::kSharedSramBase);
  return shared_sram;
}

// A byte keeps its lane of the port, so an unaligned request can take one beat more.
inline Cycle NetworkPort::carry(Resource& link, Cycle at, const tlm_generic_payload& payload) {
  if (owner_ == Owner::host) return at;
  const int64_t bytes = payload.get_data_length();
  const auto first_lane = static_cast<int64_t>(payload.get_address() & lane_mask_);
  bytes_ += bytes;
  return link.use(at, width_.ceil(first_lane + bytes));
}

// For the host's speed alone: its own prefetcher cannot follow the strides of many cores at once.
inline void NetworkPort::warm_host_cache(const tlm_generic_payload& payload) {
  constexpr uint64_t kRequestsAhead = 3;
  const uint64_t address = payload.get_address();
  const uint64_t stride =
      address - std::exchange(last_address_[payload.is_write() ? 1 : 0], address);
  dram_contents_.prefetch(address + kRequestsAhead * stride, payload.get_data_length());
}

void NetworkPort::b_transport(tlm_generic_payload& payload, sc_time& delay) {
  if (payload.get_data_ptr() != nullptr) warm_host_cache(payload);
  Cycle at = kernel_.after(delay);
  if (payload.is_write()) at = carry(outward_, at, payload);
  delay = kernel_.until(at + latency_);
  route(payload)->b_transport(payload, delay);
  at = kernel_.after(delay) + latency_;
  if (payload.is_read()) at = carry(inward_, at, payload);
  delay = kernel_.until(at);
}

unsigned NetworkPort::transport_dbg(tlm_generic_payload& payload) {
  return route(payload)->transport_dbg(payload);
}

void NetworkPort::add_counters(arch::Counters& counters) const {
  counters[Counter::network_in_busy] += inward_.busy();
  counters[Counter::network_out_busy] += outward_.busy();
  counters[Counter::network_stall] += inward_.stall() + outward_.stall();
  counters[Counter::network_bytes] += bytes_;
}

MemorySystem::MemorySystem(const sc_module_name& name, const Kernel& kernel,
                           const arch::ChipSpec& chip)
    : sc_module(name), dram_("dram", kernel, chip), shared_sram_("shared_sram", kernel, chip) {
  for (int64_t i = 0; i <= chip.core.count; ++i) {
    const auto owner = i < chip.core.count ? NetworkPort::Owner::core : NetworkPort::Owner::host;
    const std::string port_name = "port" + std::to_string(i);
    ports_.push_back(std::make_unique<NetworkPort>(port_name.c_str(), kernel, chip, owner, dram_));
    ports_.back()->dram.bind(dram_.socket);
    ports_.back()->shared_sram.bind(shared_sram_.socket);
  }
}

void MemorySystem::restart() {
  dram_.restart();
  shared_sram_.restart();
  for (const auto& port : ports_) port->restart();
}

void MemorySystem::add_counters(arch::Counters& counters) const {
  dram_.add_counters(counters);
  shared_sram_.add_counters(counters);
  for (const auto& port : ports_) port->add_counters(counters);
}

}  // namespace tilery::simulator
