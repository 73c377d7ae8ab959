#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "memory/sparse_memory.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::simulator {

/// The bytes in DRAM and shared SRAM, by global address. An access lies within one of the two, and
/// takes no simulated time.
class GlobalContents {
 public:
  void read(int64_t address, std::byte* data, int64_t bytes) const {
    const SparseMemory& memory = memories_[which(address)];
    by_page(address, bytes,
            [&](uint64_t at, int64_t done, size_t count) { memory.read(at, data + done, count); });
  }
  void write(int64_t address, const std::byte* data, int64_t bytes) {
    SparseMemory& memory = memories_[which(address)];
    by_page(address, bytes,
            [&](uint64_t at, int64_t done, size_t count) { memory.write(at, data + done, count); });
  }
  /// Brings bytes into the host's cache.
  void prefetch(int64_t address, int64_t bytes) const {
    memories_[which(address)].prefetch(offset(address), bytes);
  }

 private:
  static size_t which(int64_t address) { return address < arch::kSharedSramBase ? 0 : 1; }
  static uint64_t offset(int64_t address) {
    return address < arch::kSharedSramBase ? address : address - arch::kSharedSramBase;
  }
  template <class Visit>
  static void by_page(int64_t address, int64_t bytes, Visit visit) {
    constexpr size_t kPage = SparseMemory::kPageBytes;
    for (int64_t done = 0; done < bytes;) {
      const uint64_t at = offset(address) + done;
      const size_t count = std::min<size_t>(bytes - done, kPage - at % kPage);
      visit(at, done, count);
      done += static_cast<int64_t>(count);
    }
  }

  std::array<SparseMemory, 2> memories_;
};

}  // namespace tilery::simulator
