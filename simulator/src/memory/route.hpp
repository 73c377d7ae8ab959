#pragma once

#include <cstdint>

#include "kernel/cycle.hpp"
#include "memory/calendar.hpp"
#include "memory/dram.hpp"
#include "memory/shared_sram.hpp"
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
/// one. Nearly all of the simulator's own time goes here, which is why the whole path is inline.
class Route {
 public:
  /// The host's port is as wide as the host link needs, so only a core's limits the data.
  enum class Owner { core, host };

  Route(const arch::ChipSpec& chip, Owner owner, Dram& dram, SharedSram& shared_sram)
      : dram_(dram),
        shared_sram_(shared_sram),
        owner_(owner),
        width_bits_(log2_floor(chip.network.port_width)),
        lane_mask_(chip.network.port_width - 1),
        latency_(chip.network.latency) {}

  void connect(Outlet& outlet) { outlet_ = &outlet; }

  void restart() {
    inward_.clear();
    outward_.clear();
    bytes_ = 0;
  }

  // Requests are as `GlobalMemory` describes them, without the data.
  [[gnu::always_inline]] Cycle read(Cycle at, int64_t address, int64_t bytes) {
    return carry(inward_, cross(at, address, bytes, false), address, bytes);
  }
  [[gnu::always_inline]] Cycle write(Cycle at, int64_t address, int64_t bytes) {
    const Cycle sent = carry(outward_, at, address, bytes);
    if (arch::chip_of(address) != 0) [[unlikely]] {
      return outlet_->write(sent + latency_, address, bytes) + latency_;
    }
    return cross(sent, address, bytes, true);
  }

  void add_counters(arch::Counters& counters) const {
    counters[arch::Counter::network_in_busy] += inward_.busy();
    counters[arch::Counter::network_out_busy] += outward_.busy();
    counters[arch::Counter::network_stall] += inward_.stall() + outward_.stall();
    counters[arch::Counter::network_bytes] += bytes_;
  }

 private:
  // A byte keeps its lane of the port, so an unaligned request can take one beat more.
  [[gnu::always_inline]] Cycle carry(Resource& link, Cycle at, int64_t address, int64_t bytes) {
    if (owner_ == Owner::host) return at;
    bytes_ += bytes;
    return link.use(at, ((address & lane_mask_) + bytes + lane_mask_) >> width_bits_);
  }
  [[gnu::always_inline]] Cycle cross(Cycle at, int64_t address, int64_t bytes, bool is_write) {
    const Cycle answered =
        address < arch::kSharedSramBase
            ? dram_.serve(at + latency_, address, bytes, is_write)
            : shared_sram_.serve(at + latency_, address - arch::kSharedSramBase, bytes);
    return answered + latency_;
  }

  Dram& dram_;
  SharedSram& shared_sram_;
  Outlet* outlet_ = nullptr;
  Owner owner_;
  int width_bits_;
  int64_t lane_mask_;
  Cycle latency_;
  int64_t bytes_ = 0;
  Resource inward_;
  Resource outward_;
};

}  // namespace tilery::simulator
