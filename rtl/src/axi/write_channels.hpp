#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "axi/noise.hpp"
#include "axi/rules.hpp"
#include "memory/sockets.hpp"
#include "model.hpp"

namespace tilery::rtl {

/// The slave's AW, W and B channels, for one launch. W is the outward link of the core's network
/// port: a burst whose first beat is taken in cycle `t` is `memory.write(t, ...)`, and B comes in
/// the cycle before the response is back, later by any gaps between the beats.
class WriteChannels {
 public:
  /// `on_stored` hears the bytes of each burst once they are in memory.
  WriteChannels(const arch::ChipSpec& chip, simulator::Master& memory, Noise noise,
                std::function<void(int64_t)> on_stored);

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
  };

  void gather(simulator::Cycle now, const Beat& beat);
  void store(Write& write);

  const arch::ChipSpec& chip_;
  simulator::Master& memory_;
  Noise noise_;
  std::function<void(int64_t)> on_stored_;
  Handshake<Burst> addresses_{"AW"};
  Handshake<Beat> data_{"W"};
  std::deque<Beat> early_beats_;  ///< ahead of their address
  std::deque<Write> filling_;
  std::deque<Write> unanswered_;
};

}  // namespace tilery::rtl
