// Everything between a core's socket and the bytes: network ports, shared SRAM and DRAM.
#pragma once

#include <tlm_utils/passthrough_target_socket.h>

#include <memory>
#include <vector>

#include "memory/master.hpp"
#include "memory/route.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

class ValueQueue;

/// The NoC, and what it leads to.
struct Memories {
  Dram dram;
  SharedSram shared_sram;
  ValueQueue& values;
  int64_t base;  ///< of this chip's addresses among the values
  std::unique_ptr<Noc> noc;
  std::vector<Route*> cores{};
};

/// One way into the NoC: a core's, or after those the host's.
class NetworkPort final : public sc_core::sc_module {
 public:
  NetworkPort(const sc_core::sc_module_name& name, const Kernel& kernel, const arch::ChipSpec& chip,
              int number, Memories& behind);

  /// A request without data may book this directly, and take the same time as through the socket.
  Route& route() { return route_; }

  tlm_utils::passthrough_target_socket<NetworkPort> socket{"socket"};

 private:
  void b_transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  unsigned transport_dbg(tlm::tlm_generic_payload& payload);

  const Kernel& kernel_;
  Memories& behind_;
  Route route_;
};

class MemorySystem : public sc_core::sc_module {
 public:
  MemorySystem(const sc_core::sc_module_name& name, const Kernel& kernel,
               const arch::ChipSpec& chip, ValueQueue& values, int64_t place);

  NetworkPort& core_port(int core) { return *ports_[core]; }
  NetworkPort& host_port() { return *ports_.back(); }

  Noc& noc() { return *memories_.noc; }

  /// Forgets all but the memories' contents. Time and the counters start again from 0.
  void restart(const Gauge& gauge);
  /// When every acknowledged write will have reached its memory.
  Cycle flush(Cycle now) { return memories_.dram.flush(now); }
  void add_counters(arch::Counters& counters) const;

 private:
  Memories memories_;
  std::vector<std::unique_ptr<NetworkPort>> ports_;
};

}  // namespace tilery::simulator
