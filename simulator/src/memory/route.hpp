#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernel/calendar.hpp"
#include "kernel/cycle.hpp"
#include "memory/dram.hpp"
#include "memory/shared_sram.hpp"
#include "noc/noc.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::simulator {

/// A way off the chip.
class Outlet {
 public:
  /// Takes a write that arrives at `at`, for an address that names the other chip, and returns
  /// when it is answered.
  virtual Cycle write(Cycle at, int64_t address, int64_t bytes) = 0;

 protected:
  ~Outlet() = default;
};

/// The time that a request takes from one network port to its memory and back. Its address travels
/// apart from the data, as on AXI, so reads use only the inward link and writes only the outward
/// one. Nearly all of the simulator's own time goes here, which is why a crossbar's path is inline.
class Route {
 public:
  /// The host's port is as wide as the host link needs, so only a core's limits the data.
  enum class Owner { core, host };

  /// A request of a store to other cores, at one of them.
  struct Delivery {
    int core;
    Cycle arrives;   ///< all of it has crossed that core's port
    Cycle way_back;  ///< cycles that its answer takes
  };

  /// The host's `number` follows the cores', whose routes `cores` has by the first request.
  Route(const arch::ChipSpec& chip, int number, Dram& dram, SharedSram& shared_sram, Noc& noc,
        const std::vector<Route*>& cores)
      : dram_(dram),
        shared_sram_(shared_sram),
        noc_(noc),
        cores_(cores),
        number_(number),
        owner_(number < chip.core.count ? Owner::core : Owner::host),
        is_far_(!noc.is_transparent()),
        block_bits_(log2_floor(chip.network.request_size)),
        width_bits_(log2_floor(chip.network.port_width)),
        lane_mask_(chip.network.port_width - 1),
        latency_(chip.network.latency) {}

  void connect(Outlet& outlet) { outlet_ = &outlet; }

  void restart() {
    inward_.clear();
    outward_.clear();
    bytes_ = received_ = 0;
  }

  // Requests are as `GlobalMemory` describes them, without the data.
  [[gnu::always_inline]] Cycle read(Cycle at, int64_t address, int64_t bytes) {
    if (is_far_) return read_far(at, address, bytes);
    return carry(inward_, cross(at, address, bytes, false), address, bytes);
  }
  [[gnu::always_inline]] Cycle write(Cycle at, int64_t address, int64_t bytes) {
    const Cycle sent = carry(outward_, at, address, bytes);
    if (arch::chip_of(address) != 0) [[unlikely]] {
      const Noc::End exit = gateway(address);
      const Cycle leaves = carry_far(sent, exit, address, bytes) + latency_;
      return outlet_->write(leaves, address, bytes) + latency_ +
             noc_.latency(exit, own_end(address));
    }
    return is_far_ ? write_far(sent, address, bytes) : cross(sent, address, bytes, true);
  }
  /// Takes a core's request as far as the ports of all the receivers but itself. The result lasts
  /// until the next call.
  std::span<const Delivery> multicast(Cycle at, arch::CoreSet receivers, int64_t address,
                                      int64_t bytes);

  void add_counters(arch::Counters& counters) const {
    counters[arch::Counter::network_in_busy] += inward_.busy();
    counters[arch::Counter::network_out_busy] += outward_.busy();
    counters[arch::Counter::network_stall] += inward_.stall() + outward_.stall();
    counters[arch::Counter::network_bytes] += bytes_;
    counters[arch::Counter::scratchpad_bytes] += received_;
  }

 private:
  // A byte keeps its lane of the port, so an unaligned request can take one beat more.
  [[nodiscard]] int64_t beats(int64_t address, int64_t bytes) const {
    return ((address & lane_mask_) + bytes + lane_mask_) >> width_bits_;
  }
  [[gnu::always_inline]] Cycle carry(Resource& link, Cycle at, int64_t address, int64_t bytes) {
    if (owner_ == Owner::host) return at;
    bytes_ += bytes;
    return link.use(at, beats(address, bytes));
  }
  [[gnu::always_inline]] Cycle cross(Cycle at, int64_t address, int64_t bytes, bool is_write) {
    const Cycle answered =
        address < arch::kSharedSramBase
            ? dram_.serve(at + latency_, address, bytes, is_write)
            : shared_sram_.serve(at + latency_, address - arch::kSharedSramBase, bytes);
    return answered + latency_;
  }

  [[nodiscard]] Noc::End gateway(int64_t address) const {
    return {Noc::End::Kind::gateway, address >> block_bits_};
  }
  [[nodiscard]] Noc::End own_end(int64_t address) const;
  [[nodiscard]] Noc::End memory_end(int64_t address) const;
  [[gnu::noinline]] Cycle read_far(Cycle at, int64_t address, int64_t bytes);
  // Both of these take the cycle in which a write has left the port.
  [[gnu::noinline]] Cycle write_far(Cycle sent, int64_t address, int64_t bytes);
  /// Returns when its last beat comes out at `to`.
  [[gnu::noinline]] Cycle carry_far(Cycle sent, Noc::End to, int64_t address, int64_t bytes);

  Dram& dram_;
  SharedSram& shared_sram_;
  Noc& noc_;
  const std::vector<Route*>& cores_;
  int number_;
  Outlet* outlet_ = nullptr;
  Owner owner_;
  bool is_far_;
  int block_bits_;
  int width_bits_;
  int64_t lane_mask_;
  Cycle latency_;
  int64_t bytes_ = 0;
  Resource inward_;
  Resource outward_;
  int64_t received_ = 0;  ///< bytes, from other cores
  std::vector<Cycle> arrivals_;
  std::vector<Delivery> deliveries_;
};

}  // namespace tilery::simulator
