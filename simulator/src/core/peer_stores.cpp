#include "core/peer_stores.hpp"

#include <algorithm>

#include "memory/route.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::simulator {

Cycle write_to_peers(CoreParts& sender, Cycle at, arch::CoreSet receivers, int64_t address,
                     int64_t bytes) {
  const arch::ChipSpec& chip = sender.chip;
  const int64_t width = std::min(chip.network.port_width, chip.scratchpad_width());
  const int64_t local = address - arch::kPeerScratchpadBase;
  const int64_t words = arch::ceil_div(local % width + bytes, width);
  Cycle back = at + 1;
  for (const auto [core, arrives, way_back] :
       sender.route.multicast(at, receivers, address, bytes)) {
    CoreParts& receiver = sender.peer(core);
    Cycle first = arrives + 1;  // through a register
    if (receiver.banks.in_use(false) != 0)
      first = receiver.banks.opening(false, local, first).begin;
    back = std::max(back, receiver.transfer_port.use(first, words) + way_back);
  }
  return back;
}

}  // namespace tilery::simulator
