#include "values/zeroed_bytes.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace tilery::simulator {

void UnmapBytes::operator()(std::byte* bytes) const {
  if (size > 0) munmap(bytes, size);
}

ZeroedBytes allocate_zeroed(size_t bytes) {
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(block), UnmapBytes{bytes}};
}

ZeroedBytes allocate_large_page() {
  // Twice the size holds an aligned page, and the rest is given back.
  std::byte* const block = allocate_zeroed(2 * kLargePageBytes).release();
  const size_t before = -reinterpret_cast<uintptr_t>(block) % kLargePageBytes;
  std::byte* const page = block + before;
  UnmapBytes{before}(block);
  UnmapBytes{kLargePageBytes - before}(page + kLargePageBytes);
#ifdef MADV_HUGEPAGE
  madvise(page, kLargePageBytes, MADV_HUGEPAGE);
#endif
  return {page, UnmapBytes{kLargePageBytes}};
}

}  // namespace tilery::simulator
