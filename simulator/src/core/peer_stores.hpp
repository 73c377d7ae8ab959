// A store's effects in the cores that receive it.
#pragma once

#include "check/hardware_checks.hpp"
#include "core/unit.hpp"
#include "tilery/arch/core_set.hpp"

namespace tilery::simulator {

/// Calls `visit` with each receiver but the sender, which a store leaves alone.
void for_each_peer(arch::CoreSet receivers, int64_t sender, const auto& visit) {
  for (int i = 0; i < receivers.size(); ++i) {
    if (receivers[i] != sender) visit(receivers[i]);
  }
}

/// The bytes that a store to other cores writes in each one's scratchpad.
inline Footprint in_receiver(const CopyShape& shape) {
  return Footprint(shape.global).shift(-arch::kPeerScratchpadBase);
}

/// Books one request of such a store, through each receiver's transfer port, and returns when the
/// last answer is back.
Cycle write_to_peers(CoreParts& sender, Cycle at, arch::CoreSet receivers, int64_t address,
                     int64_t bytes);

}  // namespace tilery::simulator
