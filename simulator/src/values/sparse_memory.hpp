#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "values/zeroed_bytes.hpp"

namespace tilery::simulator {

/// Bytes that read as zero and take host memory only where written. They are consecutive on the
/// host between multiples of `kPageBytes`, which no request crosses.
class SparseMemory {
 public:
  static constexpr size_t kPageBytes = kLargePageBytes;

  /// Null if nothing on that page has been written.
  [[nodiscard]] const std::byte* find(uint64_t offset) const {
    const size_t page = offset / kPageBytes;
    return has_page(page) ? pages_[page].get() + offset % kPageBytes : nullptr;
  }

  /// Where the byte at `offset` is, in order to write `bytes` on its page. Throws `bad_alloc`.
  std::byte* claim(uint64_t offset, size_t bytes) {
    const size_t page = offset / kPageBytes;
    written_.fetch_add(bytes, std::memory_order_relaxed);
    if (!has_page(page)) {
      if (page >= pages_.size()) pages_.resize(page + 1);
      // A large page is committed whole, which pays only where memory is being filled densely.
      constexpr size_t kPrice = kPageBytes / 4;
      const bool dense = page > 0 && pages_[page - 1] && written_ >= kPrice;
      pages_[page] = dense ? allocate_large_page() : allocate_zeroed(kPageBytes);
      if (dense) written_ -= kPrice;
    }
    return pages_[page].get() + offset % kPageBytes;
  }

  /// If so, to claim these bytes adds no page, and is safe beside another thread's calls.
  [[nodiscard]] bool is_claimed(uint64_t first, uint64_t last) const {
    for (size_t page = first / kPageBytes; page <= last / kPageBytes; ++page) {
      if (!has_page(page)) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool has_page(size_t page) const { return page < pages_.size() && pages_[page]; }

  std::vector<ZeroedBytes> pages_;
  std::atomic<size_t> written_ = 0;  ///< bytes that have not yet paid for a large page
};

}  // namespace tilery::simulator
