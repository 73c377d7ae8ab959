// Everything between a core's socket and the bytes: network ports, shared SRAM and DRAM.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "memory/calendar.hpp"
#include "memory/dram_channel.hpp"
#include "memory/interleave.hpp"
#include "memory/sockets.hpp"
#include "memory/sparse_memory.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// A target that holds bytes. Addresses are offsets within it.
class Memory : public Target {
 public:
  [[nodiscard]] const SparseMemory& contents() const { return contents_; }

 protected:
  using Target::Target;
  unsigned transport_dbg(tlm::tlm_generic_payload& payload) final;

 private:
  SparseMemory contents_;
};

class SharedSram final : public Memory {
 public:
  SharedSram(const sc_core::sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip);
  void restart();
  void add_counters(arch::Counters& counters) const;

 private:
  void b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) override;

  int block_bits_;
  Interleave interleave_;
  Divider width_;
  Cycle latency_;
  std::vector<Resource> banks_;
  int64_t bytes_ = 0;
};

class Dram final : public Memory {
 public:
  Dram(const sc_core::sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip);
  void restart();
  /// Drains the queued writes, and returns when the last is done.
  Cycle flush(Cycle now);
  void add_counters(arch::Counters& counters) const;

 private:
  void b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) override;
  [[nodiscard]] DramChannel::Tick to_tick(Cycle cycle) const;
  [[nodiscard]] Cycle to_cycle(DramChannel::Tick tick) const;

  int block_bits_;
  int burst_bits_;
  int row_block_bits_;
  double ticks_per_cycle_;
  double cycles_per_tick_;
  Interleave interleave_;
  std::vector<DramChannel> channels_;
};

/// One way into the crossbar. A request's address travels apart from the data, as on AXI, so reads
/// use only the inward link and writes only the outward one.
class NetworkPort final : public Target {
 public:
  /// The host's port is as wide as the host link needs, so only a core's limits the data.
  enum class Owner { core, host };
  NetworkPort(const sc_core::sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip,
              Owner owner, const Dram& behind);
  void restart();
  void add_counters(arch::Counters& counters) const;

  InitiatorSocket dram{"dram"};
  InitiatorSocket shared_sram{"shared_sram"};

 private:
  void b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) override;
  unsigned transport_dbg(tlm::tlm_generic_payload& payload) override;
  InitiatorSocket& route(tlm::tlm_generic_payload& payload);
  Cycle carry(Resource& link, Cycle at, const tlm::tlm_generic_payload& payload);

  void warm_host_cache(const tlm::tlm_generic_payload& payload);

  Owner owner_;
  const SparseMemory& dram_contents_;
  std::array<uint64_t, 2> last_address_{};  ///< of a read, and of a write
  Divider width_;
  uint64_t lane_mask_;
  Cycle latency_;
  int64_t bytes_ = 0;
  Resource inward_;
  Resource outward_;
};

class MemorySystem : public sc_core::sc_module {
 public:
  MemorySystem(const sc_core::sc_module_name& name, const Kernel& kernel,
               const arch::ChipSpec& chip);

  NetworkPort& core_port(int core) { return *ports_[core]; }
  NetworkPort& host_port() { return *ports_.back(); }

  /// Forgets all but the memories' contents. Time and the counters start again from 0.
  void restart();
  /// When every acknowledged write will have reached its memory.
  Cycle flush(Cycle now) { return dram_.flush(now); }
  void add_counters(arch::Counters& counters) const;

 private:
  Dram dram_;
  SharedSram shared_sram_;
  std::vector<std::unique_ptr<NetworkPort>> ports_;
};

}  // namespace tilery::simulator
