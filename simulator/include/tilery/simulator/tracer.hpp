#pragma once

#include <cstdint>

#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// Hears when things happen, in cycles from the start of the current command. It changes no cycle
/// count, and must not use the chip.
class Tracer {
 public:
  /// An instruction that an engine has finished. An engine's come in order, and may overlap.
  struct Instruction {
    arch::Site site;
    int64_t start = 0;
    int64_t finish = 0;
    /// Cycles just before `start` that count as the engine's stall.
    int64_t waited = 0;
    /// What the engine's busy counter has gained since the instruction before finished.
    int64_t busy = 0;
  };

  enum class Path {
    dram_read,
    dram_write,
    shared_sram,
    next_chip,
    previous_chip,
    next_row,  ///< of a torus
    previous_row,
    to_switch,
    from_switch,
    host,
  };

  /// Bytes crossing a memory's pins or a link. They are told when booked, so in no order.
  struct Traffic {
    Path path = Path::host;
    int chip = 0;     ///< 0 for the host link
    int channel = 0;  ///< of DRAM
    double begin = 0;
    double end = 0;
    int64_t bytes = 0;
  };

  virtual ~Tracer() = default;
  /// Asked as each command begins. If false, the command runs at full speed and tells nothing.
  [[nodiscard]] virtual bool is_listening() const = 0;
  virtual void on_instruction(const Instruction& instruction) = 0;
  virtual void on_traffic(const Traffic& traffic) = 0;
};

}  // namespace tilery::simulator
