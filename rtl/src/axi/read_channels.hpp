#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "axi/noise.hpp"
#include "axi/rules.hpp"
#include "memory/global_memory.hpp"
#include "model.hpp"

namespace tilery::rtl {

/// The slave's AR and R channels, for one launch. R is the inward link of the core's network port:
/// a burst taken in cycle `t` is `memory.read(t, ...)`, and its beats use the cycles which that
/// booked, the last being the one before the response is back.
class ReadChannels {
 public:
  ReadChannels(const arch::ChipSpec& chip, simulator::GlobalMemory& memory, Noise noise);

  /// Call once in every cycle. Sets the inputs of these channels.
  void serve(simulator::Cycle now, const Outputs& core, Inputs& inputs);

 private:
  struct Answer {
    uint32_t id = 0;
    std::vector<std::byte> beats;
    size_t sent = 0;  ///< bytes
  };

  void accept(simulator::Cycle now, const Burst& burst);
  void schedule(const std::shared_ptr<Answer>& answer, int64_t beats, simulator::Cycle earliest,
                simulator::Cycle last);
  void send(Answer& answer, Inputs& inputs) const;

  const arch::ChipSpec& chip_;
  simulator::GlobalMemory& memory_;
  Noise noise_;
  Handshake<Burst> addresses_{"AR"};
  std::map<simulator::Cycle, std::shared_ptr<Answer>> beats_;
  std::unordered_map<uint32_t, simulator::Cycle> last_beat_;  ///< by ID
};

}  // namespace tilery::rtl
