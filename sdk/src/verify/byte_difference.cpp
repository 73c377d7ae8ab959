#include "verify/byte_difference.hpp"

#include <algorithm>

#include "tilery/arch/address.hpp"

namespace tilery::verify {
namespace {

constexpr int64_t kShownBytes = 16;

const char* memory_at(bool is_global, int64_t address) {
  if (is_global) return address >= arch::kSharedSramBase ? "shared_sram" : "dram";
  return address >= arch::kAccumulatorBase ? "accumulators" : "scratchpad";
}

}  // namespace

void add_difference(Mismatch::Bytes& bytes, bool is_global, int64_t address,
                    std::span<const std::byte> sim, std::span<const std::byte> rtl) {
  // A store to other cores shows the bytes that it read in its own.
  if (address >= arch::kPeerScratchpadBase)
    return add_difference(bytes, false, address - arch::kPeerScratchpadBase, sim, rtl);
  bytes.compared += std::ssize(sim);
  if (std::ranges::equal(sim, rtl)) return;
  const int64_t first = std::ranges::mismatch(sim, rtl).in1 - sim.begin();
  if (bytes.differing == 0) {
    const int64_t begin = std::max<int64_t>(first - (address + first) % 4, 0);
    const int64_t end = std::min(begin + kShownBytes, std::ssize(sim));
    bytes.memory = memory_at(is_global, address);
    bytes.address = address + begin;
    bytes.sim.assign(sim.begin() + begin, sim.begin() + end);
    bytes.rtl.assign(rtl.begin() + begin, rtl.begin() + end);
  }
  for (size_t i = first; i < sim.size(); ++i) bytes.differing += sim[i] != rtl[i] ? 1 : 0;
}

}  // namespace tilery::verify
