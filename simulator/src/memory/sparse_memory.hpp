#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "memory/zeroed_bytes.hpp"

namespace tilery::simulator {

/// Bytes that read as zero and take host memory only where written. No access may cross a multiple
/// of `kPageBytes`, which no request does.
class SparseMemory {
 public:
  static constexpr size_t kPageBytes = kLargePageBytes;

  void read(uint64_t offset, std::byte* data, size_t bytes) const {
    const size_t page = offset / kPageBytes;
    if (page < pages_.size() && pages_[page]) {
      std::memcpy(data, pages_[page].get() + offset % kPageBytes, bytes);
    } else {
      std::memset(data, 0, bytes);
    }
  }

  void write(uint64_t offset, const std::byte* data, size_t bytes) {
    const size_t page = offset / kPageBytes;
    if (page >= pages_.size()) pages_.resize(page + 1);
    if (!pages_[page]) {
      // A large page is committed whole, which pays only where memory is being filled densely.
      const bool dense = page > 0 && pages_[page - 1];
      pages_[page] = dense ? allocate_large_page() : allocate_zeroed(kPageBytes);
    }
    std::memcpy(pages_[page].get() + offset % kPageBytes, data, bytes);
  }

  /// Brings bytes into the host's cache. Any offset will do.
  void prefetch(uint64_t offset, size_t bytes) const {
    const size_t page = offset / kPageBytes;
    if (page >= pages_.size() || !pages_[page]) return;
    const size_t end = std::min(offset % kPageBytes + bytes, kPageBytes);
    for (size_t at = offset % kPageBytes; at < end; at += kCacheLine) {
      __builtin_prefetch(pages_[page].get() + at);
    }
  }

 private:
  static constexpr size_t kCacheLine = 64;

  std::vector<ZeroedBytes> pages_;
};

}  // namespace tilery::simulator
