#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "axi/noise.hpp"
#include "kernel/cycle.hpp"
#include "model.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::rtl {

/// One burst on its way into other cores' scratchpads.
struct PeerWrite {
  int64_t address = 0;  ///< within each of them
  std::vector<std::byte> bytes;
  int64_t unwritten = 0;        ///< receivers
  simulator::Cycle answer = 0;  ///< when the answers of the others are back
};

/// The network's side of a core's `inbound` pins, for one launch. It offers each burst a word at a
/// time, once all of it has arrived.
class InboundPort {
 public:
  InboundPort(const arch::ChipSpec& chip, Noise noise);

  /// Its answer will take `way_back` cycles.
  void add(std::shared_ptr<PeerWrite> write, simulator::Cycle arrives, simulator::Cycle way_back);
  /// Call once in every cycle. Sets the inputs of this port.
  void serve(simulator::Cycle now, const Outputs& core, Inputs& inputs);
  [[nodiscard]] bool is_idle() const { return waiting_.empty() && taken_.empty(); }

 private:
  struct Arrival {
    std::shared_ptr<PeerWrite> write;
    simulator::Cycle arrives = 0;
    simulator::Cycle way_back = 0;
  };

  const int64_t width_;
  Noise noise_;
  std::deque<Arrival> waiting_;  ///< by when they arrive
  int64_t offered_ = 0;          ///< bytes of the first that the core has taken
  bool was_taken_ = false;       ///< the word that was offered in the last cycle
  /// For each word that is yet to be written. Only the last of a burst has its `write`.
  std::deque<Arrival> taken_;
};

}  // namespace tilery::rtl
