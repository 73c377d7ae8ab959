#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernel/cycle.hpp"
#include "memory/dram_channel.hpp"
#include "memory/interleave.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// The time that DRAM takes: distributes requests over channels, banks and rows.
class Dram {
 public:
  explicit Dram(const arch::ChipSpec& chip);
  void restart(Gauge gauge);

  /// Returns when a request that arrives at `at` is answered.
  [[gnu::always_inline]] Cycle serve(Cycle at, int64_t address, int64_t bytes, bool is_write) {
    const int64_t bursts = ((address + bytes - 1) >> burst_bits_) - (address >> burst_bits_) + 1;
    const auto [channel, line] = channel_interleave_.place(address >> block_bits_);
    // Consecutive blocks of a channel take turns among a few rows, which are in different groups.
    const int64_t turn = (line + (line >> spread_bits_)) & spread_mask_;
    const int64_t row = ((line >> row_block_bits_) & ~spread_mask_) | turn;
    const DramChannel::Request request{bank_interleave_.place(row).way, row, bursts};

    const DramChannel::Tick arrival = to_tick(at);
    const DramChannel::Tick done = is_write ? channels_[channel].write(arrival, request)
                                            : channels_[channel].read(arrival, request);
    return done == arrival ? at : std::max(at, to_cycle(done));
  }
  [[nodiscard]] int64_t channel_of(int64_t address) const {
    return channel_interleave_.place(address >> block_bits_).way;
  }
  /// Drains the queued writes, and returns when the last is done.
  Cycle flush(Cycle now);
  void add_counters(arch::Counters& counters) const;

 private:
  [[nodiscard]] DramChannel::Tick to_tick(Cycle cycle) const {
    return whole(static_cast<double>(cycle) * ticks_per_cycle_);
  }
  [[nodiscard]] Cycle to_cycle(DramChannel::Tick tick) const {
    return whole(static_cast<double>(tick) * cycles_per_tick_);
  }

  int block_bits_;
  int burst_bits_;
  int row_block_bits_;
  int spread_bits_;
  int64_t spread_mask_;
  double ticks_per_cycle_;
  double cycles_per_tick_;
  Interleave channel_interleave_;
  Interleave bank_interleave_;
  std::vector<DramChannel> channels_;
};

}  // namespace tilery::simulator
