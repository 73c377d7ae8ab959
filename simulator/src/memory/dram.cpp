#include "memory/dram.hpp"

namespace tilery::simulator {

using arch::Counter;

// The rows that one stream keeps open in a channel.
constexpr int64_t kMaxSpread = 8;

Dram::Dram(const arch::ChipSpec& chip)
    : block_bits_(log2_floor(chip.network.request_size)),
      burst_bits_(log2_floor(chip.dram.burst_size)),
      row_block_bits_(log2_floor(chip.dram.row_size) - block_bits_),
      spread_bits_(log2_floor(std::min({chip.dram.bank_groups, chip.dram.banks, kMaxSpread}))),
      spread_mask_((int64_t{1} << spread_bits_) - 1),
      ticks_per_cycle_(DramChannel::ticks_per_second(chip.dram) / chip.clock),
      cycles_per_tick_(1 / ticks_per_cycle_),
      channel_interleave_(std::max<int64_t>(chip.dram.channels, 1),
                          chip.dram.capacity >> block_bits_),
      bank_interleave_(chip.dram.banks, chip.dram.capacity / chip.dram.row_size /
                                            std::max<int64_t>(chip.dram.channels, 1)),
      channels_(chip.dram.channels, DramChannel(chip.dram)) {}

void Dram::restart(Gauge gauge) {
  gauge.cycles_per_unit = cycles_per_tick_ * DramChannel::kBurstTicks;
  gauge.bytes_per_unit = int64_t{1} << burst_bits_;
  for (DramChannel& channel : channels_) {
    channel.restart(gauge);
    ++gauge.channel;
  }
}

Cycle Dram::flush(Cycle now) {
  const DramChannel::Tick begin = to_tick(now);
  DramChannel::Tick done = begin;
  for (DramChannel& channel : channels_) done = std::max(done, channel.flush(begin));
  return done == begin ? now : std::max(now, to_cycle(done));
}

void Dram::add_counters(arch::Counters& counters) const {
  int64_t bursts = 0;
  DramChannel::Tick stall = 0;
  for (const DramChannel& channel : channels_) {
    const DramChannel::Totals& totals = channel.totals();
    counters[Counter::dram_read_bytes] += totals.read_bursts << burst_bits_;
    counters[Counter::dram_write_bytes] += totals.write_bursts << burst_bits_;
    counters[Counter::dram_row_hits] += totals.row_hits;
    counters[Counter::dram_row_misses] += totals.row_misses;
    bursts += totals.read_bursts + totals.write_bursts;
    stall += totals.stall;
  }
  counters[Counter::dram_busy] += to_cycle(bursts * DramChannel::kBurstTicks);
  counters[Counter::dram_stall] += to_cycle(stall);
}

}  // namespace tilery::simulator
