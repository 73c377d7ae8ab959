#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernel/cycle.hpp"
#include "kernel/gauge.hpp"
#include "memory/global_memory.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

class Master;

/// The link to the host, and the engine that copies across it.
class HostLink {
 public:
  explicit HostLink(const arch::ChipSpec& chip);

  /// Zeroes the counters.
  void restart(const Gauge& gauge);
  /// Reads a command across the link, and returns when it has arrived.
  Cycle fetch_command(Cycle now);

  /// The device's range must be within a memory of the chip that `memory` leads to.
  void begin_copy(Cycle now, const arch::Command& command, GlobalMemory& memory);
  /// Makes the copy's next few thousand requests. `host` is its host range, or null to move
  /// nothing. Returns when to continue or, once `is_copying` is false, when the copy is over.
  Cycle continue_copy(std::byte* host);
  /// Moves the same bytes as the requests after the first `done` bytes did, between another host
  /// range and another chip, in no time.
  void repeat(int64_t done, std::byte* host, Master& memory) const;
  [[nodiscard]] int64_t bytes_done() const { return done_; }
  [[nodiscard]] bool is_copying() const { return done_ < bytes_; }

  void add_counters(arch::Counters& counters) const;

 private:
  static constexpr size_t kRequestsInFlight = 256;
  static constexpr int kRequestsPerEvent = 2048;

  /// Gives the link `bytes` to carry, no sooner than `ready`, and returns when it has.
  Cycle carry(Cycle ready, int64_t bytes);
  [[nodiscard]] Cycle cycles_for(int64_t bytes) const;

  int64_t request_size_;
  double cycles_per_byte_;
  Cycle latency_;

  GlobalMemory* memory_ = nullptr;
  bool to_device_ = false;
  int64_t address_ = 0;
  int64_t bytes_ = 0;
  int64_t done_ = 0;
  Cycle begin_ = 0;  ///< when the link could first carry data
  Cycle stall_ = 0;  ///< how long it has waited for memory since
  Cycle finish_ = 0;
  std::vector<Cycle> in_flight_;
  size_t slot_ = 0;
  int64_t command_bytes_ = 0;
  Gauge gauge_;
};

}  // namespace tilery::simulator
