#include "axi/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tilery::rtl {

void violate(std::string_view channel, std::string_view rule) {
  throw DesignError(fmt::format("bad AXI4 traffic on {}: {}", channel, rule));
}

void check_burst(const arch::ChipSpec& chip, std::string_view channel, const Burst& burst) {
  constexpr uint32_t kIncrementing = 1;
  const auto require = [&](bool holds, const char* rule) {
    if (holds) return;
    violate(channel,
            fmt::format("the burst of {} bytes at {:#x} (len {}, size {}, burst {}) {}",
                        burst.bytes, burst.address, burst.length, burst.size, burst.kind, rule));
  };
  const int64_t width = chip.network.port_width;
  const int64_t block = chip.network.request_size;
  const auto first = static_cast<int64_t>(burst.address);
  const int64_t last = first + burst.bytes - 1;
  require(burst.kind == kIncrementing, "is not INCR");
  require(int64_t{1} << burst.size == width, "is not at the port's width");
  require(burst.bytes > 0, "is empty");
  require((first ^ last) < block, "crosses a multiple of network.request_size");
  require((last >> burst.size) - (first >> burst.size) == burst.length, "has the wrong length");
  if (channel == "AW" && burst.is_to_peers()) {
    const arch::CoreSet peers = burst.peers();
    require(std::max(peers.first, peers.last) < chip.core.count && peers.stride > 0,
            "names a core that does not exist");
    return require(last < arch::kPeerScratchpadBase + chip.core.scratchpad.size,
                   "is outside memory");
  }
  require(last < chip.dram.capacity || (first >= arch::kSharedSramBase &&
                                        last < arch::kSharedSramBase + chip.shared_sram.size),
          "is outside memory");
}

}  // namespace tilery::rtl
