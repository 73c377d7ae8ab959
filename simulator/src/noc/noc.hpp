// What lies between the ports of the network on chip (NoC). Each topology has a file of its own.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernel/cycle.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/core_set.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// Times leave out `network.latency` and the cores' ports, which every topology has. Packets cut
/// through, so each time is that of a packet's first beat.
class Noc {
 public:
  struct End {
    enum class Kind { core, dram_channel, sram_bank, gateway };
    Kind kind = Kind::core;
    int64_t number =
        0;  ///< for a gateway to the host and to other chips, any that spreads the load
  };
  struct Packet {
    int64_t beats = 0;
    int64_t bytes = 0;
  };

  /// The one that `network.topology` names.
  static std::unique_ptr<Noc> make(const arch::ChipSpec& chip);
  virtual ~Noc() = default;

  /// Whether no path adds any time, so that requests need not ask.
  [[nodiscard]] virtual bool is_transparent() const = 0;
  /// Of a message without data, such as an address or an answer. Those have wires of their own.
  [[nodiscard]] virtual Cycle latency(End from, End to) const = 0;
  /// Books the way of a packet that enters at `at`, and returns when it comes out.
  virtual Cycle carry(Cycle at, End from, End to, Packet packet) = 0;
  /// Likewise, with a time in `arrivals` for each of the cores.
  virtual void multicast(Cycle at, int from, arch::CoreSet to, Packet packet,
                         std::span<Cycle> arrivals) = 0;
  /// When a signal that is sent at `at` reaches its core. One sender's stay in order.
  virtual Cycle signal(Cycle at, End from, int core) = 0;

  /// Time and the counters start again from 0.
  virtual void restart() = 0;
  virtual void add_counters(arch::Counters& counters) const = 0;
};

std::unique_ptr<Noc> make_crossbar();
std::unique_ptr<Noc> make_mesh(const arch::ChipSpec& chip);

}  // namespace tilery::simulator
