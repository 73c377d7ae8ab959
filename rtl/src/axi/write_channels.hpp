#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "axi/inbound_port.hpp"
#include "axi/noise.hpp"
#include "axi/rules.hpp"
#include "memory/global_memory.hpp"
#include "memory/route.hpp"
#include "model.hpp"

namespace tilery::rtl {

/// The slave's AW, W and B channels, for one launch. W is the outward link of the core's network
/// port: a burst whose first beat is taken in cycle `t` is `memory.write(t, ...)`, and B comes in
/// the cycle before the response is back, later by any gaps between the beats.
class WriteChannels {
 public:
  /// Puts a whole burst in memory, taking no time: `memory` is asked before the bytes have come.
  using Store = std::function<void(int64_t address, std::span<std::byte> bytes)>;

  /// For bursts to other cores, whose B comes only once they have all written them.
  struct Peers {
    simulator::Route* route;
    std::function<InboundPort&(int core)> port;
  };

  WriteChannels(const arch::ChipSpec& chip, simulator::GlobalMemory& memory, Noise noise,
                Store store, Peers peers = {});

  /// Call once in every cycle. Sets the inputs of these channels.
  void serve(simulator::Cycle now, const Outputs& core, Inputs& inputs);

 private:
  struct Beat {
    Wide<kWidestPort> data;
    Wide<kWidestPort / 8> strobes;
    bool last;

    bool operator==(const Beat&) const = default;
  };
  struct Write {
    Burst burst;
    std::vector<std::byte> bytes;
    uint32_t beats = 0;
    simulator::Cycle answer = 0;  ///< until its last beat, counted from that beat
    std::vector<simulator::Route::Delivery> deliveries{};
    std::shared_ptr<PeerWrite> to_peers{};
  };

  void gather(simulator::Cycle now, const Beat& beat);
  void forward(simulator::Cycle now, Write& write) const;
  void store(Write& write);

  const arch::ChipSpec& chip_;
  simulator::GlobalMemory& memory_;
  Noise noise_;
  Store store_;
  Peers peers_;
  Handshake<Burst> addresses_{"AW"};
  Handshake<Beat> data_{"W"};
  std::deque<Beat> early_beats_;  ///< ahead of their address
  std::deque<Write> filling_;
  std::deque<Write> unanswered_;
};

}  // namespace tilery::rtl
