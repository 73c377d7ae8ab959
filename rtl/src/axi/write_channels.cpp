#include "axi/write_channels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tilery::rtl {

using simulator::Cycle;

WriteChannels::WriteChannels(const arch::ChipSpec& chip, simulator::GlobalMemory& memory,
                             Noise noise, Store store, Peers peers)
    : chip_(chip),
      memory_(memory),
      noise_(noise),
      store_(std::move(store)),
      peers_(std::move(peers)) {}

void WriteChannels::serve(Cycle now, const Outputs& core, Inputs& inputs) {
  inputs.axi_awready = noise_.ready();
  inputs.axi_wready = noise_.ready();
  if (core.axi_awvalid) {
    const Burst burst{0,
                      core.axi_awaddr,
                      core.axi_awlen,
                      core.axi_awsize,
                      core.axi_awburst,
                      static_cast<uint32_t>(core.axi_awuser & 0x1fff),
                      static_cast<uint32_t>(core.axi_awuser >> 13)};
    if (addresses_.offer(burst, inputs.axi_awready)) {
      check_burst(chip_, "AW", burst);
      filling_.push_back({burst});
    }
  } else {
    addresses_.rest();
  }
  if (core.axi_wvalid) {
    const Beat beat{core.axi_wdata, core.axi_wstrb, core.axi_wlast};
    if (data_.offer(beat, inputs.axi_wready)) early_beats_.push_back(beat);
  } else {
    data_.rest();
  }

  const auto is_answered = [now](const Write& write) {
    const PeerWrite* peers = write.to_peers.get();
    return write.answer <= now &&
           (peers == nullptr || (peers->unwritten == 0 && peers->answer - 1 <= now));
  };
  inputs.axi_bvalid = !unanswered_.empty() && is_answered(unanswered_.front());
  if (inputs.axi_bvalid) {
    if (!core.axi_bready) violate("B", "a core must take every response at once");
    // As late as AXI4 allows, so that reads pass it.
    if (noise_.stalls()) store(unanswered_.front());
    unanswered_.pop_front();
  }

  for (; !early_beats_.empty() && !filling_.empty(); early_beats_.pop_front()) {
    gather(now, early_beats_.front());
  }
}

void WriteChannels::gather(Cycle now, const Beat& beat) {
  Write& write = filling_.front();
  const Burst& burst = write.burst;
  const auto address = static_cast<int64_t>(burst.address);
  const auto fail = [&](const char* rule) {
    violate("W", fmt::format("beat {} of the burst of {} bytes at {:#x} has {}", write.beats,
                             burst.bytes, address, rule));
  };
  if (beat.last != (write.beats == burst.length)) fail("the wrong wlast");

  const int64_t width = chip_.network.port_width;
  const int64_t lane_zero = write.beats * width - address % width;
  for (int64_t lane = 0; lane < width; ++lane) {
    const bool strobed = (beat.strobes[lane / 8] >> lane % 8 & std::byte{1}) != std::byte{0};
    if (strobed != (lane_zero + lane >= 0 && lane_zero + lane < burst.bytes)) {
      fail("strobes that are not those of its bytes");
    }
    if (strobed) write.bytes.push_back(beat.data[lane]);
  }

  if (write.beats++ == 0 && burst.is_to_peers()) {
    const auto deliveries = peers_.route->multicast(now, burst.peers(), address, burst.bytes);
    write.deliveries.assign(deliveries.begin(), deliveries.end());
    write.answer = noise_.delay();
  } else if (write.beats == 1) {
    const Cycle back = memory_.write(now, address, nullptr, burst.bytes);
    write.answer = back - 1 - (now + burst.length) + noise_.delay();
  }
  if (!beat.last) return;
  write.answer += now;
  if (burst.is_to_peers()) forward(now, write);
  if (!noise_.stalls()) store(write);
  unanswered_.push_back(std::move(write));
  filling_.pop_front();
}

void WriteChannels::forward(Cycle now, Write& write) const {
  write.to_peers = std::make_shared<PeerWrite>(
      PeerWrite{static_cast<int64_t>(write.burst.address) - arch::kPeerScratchpadBase, write.bytes,
                std::ssize(write.deliveries)});
  for (const auto [core, arrives, way_back] : write.deliveries) {
    peers_.port(core).add(write.to_peers, std::max(arrives, now + 1), way_back);
  }
}

void WriteChannels::store(Write& write) {
  store_(static_cast<int64_t>(write.burst.address), write.bytes);
}

}  // namespace tilery::rtl
