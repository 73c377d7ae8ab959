// The topologies of the network on chip (NoC), as the compiler and the price see them. The
// simulator has each one's contention, in simulator/src/interconnect.
#pragma once

#include <cstdint>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// Holds no state, so every call takes the chip.
class NocTopology {
 public:
  /// The way between the cores and a memory, for traffic that is even over both.
  struct Path {
    double hops = 0;     ///< links that a byte crosses, on average
    double latency = 0;  ///< likewise, one way
    double share = 0;    ///< of all the bytes, those that the busiest link carries
  };

  /// The one that `network.topology` names.
  static const NocTopology& of(const ChipSpec& chip);

  /// Consecutive cores lie in rows of so many; 0 if no core is nearer than another.
  [[nodiscard]] virtual int64_t columns(const ChipSpec& chip) const = 0;
  /// 0 for a single switch.
  [[nodiscard]] virtual int64_t routers(const ChipSpec& chip) const = 0;

  [[nodiscard]] virtual Path to_dram(const ChipSpec& chip) const = 0;
  [[nodiscard]] virtual Path to_shared_sram(const ChipSpec& chip) const = 0;
  /// One way, between the furthest two of `cores` cores whose numbers are `stride` apart.
  [[nodiscard]] virtual int64_t latency_among(const ChipSpec& chip, int64_t cores,
                                              int64_t stride) const = 0;
  /// If every such group multicasts a byte among itself, the bytes that the busiest link carries.
  [[nodiscard]] virtual double multicast_load(const ChipSpec& chip, int64_t cores,
                                              int64_t stride) const = 0;

 protected:
  ~NocTopology() = default;
};

}  // namespace tilery::arch
