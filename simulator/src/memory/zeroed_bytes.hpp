#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

namespace tilery::simulator {

struct FreeBytes {
  void operator()(std::byte* bytes) const { std::free(bytes); }
};
using ZeroedBytes = std::unique_ptr<std::byte, FreeBytes>;

/// Unlike a vector's, a large block costs the host nothing until it is touched.
inline ZeroedBytes allocate_zeroed(size_t bytes) {
  ZeroedBytes block(static_cast<std::byte*>(std::calloc(bytes, 1)));
  if (!block) throw std::bad_alloc();
  return block;
}

}  // namespace tilery::simulator
