#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "memory/zeroed_bytes.hpp"

namespace tilery::simulator {

/// Bytes that read as zero and take host memory only where written. No access may cross a multiple
/// of `kPageBytes`, which no request does.
class SparseMemory {
 public:
  static constexpr size_t kPageBytes = size_t{1} << 18;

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
    if (!pages_[page]) pages_[page] = allocate_zeroed(kPageBytes);
    std::memcpy(pages_[page].get() + offset % kPageBytes, data, bytes);
  }

 private:
  std::vector<ZeroedBytes> pages_;
};

}  // namespace tilery::simulator
