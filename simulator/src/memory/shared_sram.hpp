#pragma once

#include <cstdint>
#include <vector>

#include "kernel/calendar.hpp"
#include "kernel/cycle.hpp"
#include "kernel/gauge.hpp"
#include "memory/interleave.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// The time that shared SRAM takes. Addresses are offsets within it.
class SharedSram {
 public:
  explicit SharedSram(const arch::ChipSpec& chip)
      : block_bits_(log2_floor(chip.network.request_size)),
        interleave_(chip.shared_sram.banks, chip.shared_sram.size >> block_bits_),
        width_(chip.shared_sram.bank_width),
        latency_(chip.shared_sram.latency),
        banks_(chip.shared_sram.banks) {}

  void restart(const Gauge& gauge) {
    gauge_ = gauge;
    for (Resource& bank : banks_) bank.clear();
    bytes_ = 0;
  }

  [[nodiscard]] int64_t bank_of(int64_t address) const {
    return interleave_.place(address >> block_bits_).way;
  }

  /// Returns when a request that arrives at `at` is answered.
  [[gnu::always_inline]] Cycle serve(Cycle at, int64_t address, int64_t bytes) {
    bytes_ += bytes;
    Resource& bank = banks_[bank_of(address)];
    const Cycle cycles = width_.ceil(bytes);
    gauge_.record_booking(Tracer::Path::shared_sram, bank, at, cycles, bytes);
    return bank.use(at, cycles) + latency_;
  }

  void add_counters(arch::Counters& counters) const {
    for (const Resource& bank : banks_) {
      counters[arch::Counter::shared_sram_busy] += bank.busy();
      counters[arch::Counter::shared_sram_stall] += bank.stall();
    }
    counters[arch::Counter::shared_sram_bytes] += bytes_;
  }

 private:
  int block_bits_;
  Interleave interleave_;
  Divider width_;
  Cycle latency_;
  std::vector<Resource> banks_;
  int64_t bytes_ = 0;
  Gauge gauge_;
};

}  // namespace tilery::simulator
