// Everything between a core's socket and the bytes: network ports, shared SRAM and DRAM.
#pragma once

#include <memory>
#include <vector>

#include "memory/calendar.hpp"
#include "memory/dram_channel.hpp"
#include "memory/interleave.hpp"
#include "memory/sockets.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

class ValueQueue;

/// The time that shared SRAM takes. Addresses are offsets within it.
class SharedSram {
 public:
  explicit SharedSram(const arch::ChipSpec& chip);
  void restart();
  /// Returns when a request that arrives at `at` is answered.
  Cycle serve(Cycle at, int64_t address, int64_t bytes);
  void add_counters(arch::Counters& counters) const;

 private:
  int block_bits_;
  Interleave interleave_;
  Divider width_;
  Cycle latency_;
  std::vector<Resource> banks_;
  int64_t bytes_ = 0;
};

/// The time that DRAM takes.
class Dram {
 public:
  explicit Dram(const arch::ChipSpec& chip);
  void restart();
  /// Returns when a request that arrives at `at` is answered.
  Cycle serve(Cycle at, int64_t address, int64_t bytes, bool is_write);
  /// Drains the queued writes, and returns when the last is done.
  Cycle flush(Cycle now);
  void add_counters(arch::Counters& counters) const;

 private:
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

/// What the crossbar leads to.
struct Memories {
  Dram dram;
  SharedSram shared_sram;
  ValueQueue& values;
};

/// One way into the crossbar. A request's address travels apart from the data, as on AXI, so reads
/// use only the inward link and writes only the outward one.
class NetworkPort final : public Target {
 public:
  /// The host's port is as wide as the host link needs, so only a core's limits the data.
  enum class Owner { core, host };
  NetworkPort(const sc_core::sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip,
              Owner owner, Memories& behind);
  void restart();
  void add_counters(arch::Counters& counters) const;

 private:
  void b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) override;
  unsigned transport_dbg(tlm::tlm_generic_payload& payload) override;
  Cycle carry(Resource& link, Cycle at, int64_t address, int64_t bytes);

  Owner owner_;
  Memories& behind_;
  Divider width_;
  int64_t lane_mask_;
  Cycle latency_;
  int64_t bytes_ = 0;
  Resource inward_;
  Resource outward_;
};

class MemorySystem : public sc_core::sc_module {
 public:
  MemorySystem(const sc_core::sc_module_name& name, const Kernel& kernel,
               const arch::ChipSpec& chip, ValueQueue& values);

  NetworkPort& core_port(int core) { return *ports_[core]; }
  NetworkPort& host_port() { return *ports_.back(); }

  /// Forgets all but the memories' contents. Time and the counters start again from 0.
  void restart();
  /// When every acknowledged write will have reached its memory.
  Cycle flush(Cycle now) { return memories_.dram.flush(now); }
  void add_counters(arch::Counters& counters) const;

 private:
  Memories memories_;
  std::vector<std::unique_ptr<NetworkPort>> ports_;
};

}  // namespace tilery::simulator
