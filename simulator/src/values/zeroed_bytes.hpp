#pragma once

#include <cstddef>
#include <memory>

namespace tilery::simulator {

struct UnmapBytes {
  size_t size = 0;
  void operator()(std::byte* bytes) const;
};
using ZeroedBytes = std::unique_ptr<std::byte, UnmapBytes>;

/// Unlike a vector's, these bytes cost the host nothing until they are touched. Throws `bad_alloc`.
ZeroedBytes allocate_zeroed(size_t bytes);

/// The size of the host's large pages, which spare it most page faults and TLB misses.
inline constexpr size_t kLargePageBytes = size_t{2} << 20;
ZeroedBytes allocate_large_page();

}  // namespace tilery::simulator
