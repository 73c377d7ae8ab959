#pragma once

#include <cstdint>
#include <map>
#include <mutex>

namespace tilery::driver {

/// Best-fit allocation of a range of addresses, in multiples of `kAlignment`. Thread-safe.
class Allocator {
 public:
  static constexpr int64_t kAlignment = 256;

  explicit Allocator(int64_t capacity);

  /// The offset of `bytes` > 0. Throws `OutOfMemory`.
  int64_t allocate(int64_t bytes);
  void release(int64_t offset, int64_t bytes);

  [[nodiscard]] int64_t capacity() const { return capacity_; }
  [[nodiscard]] int64_t free_bytes() const;

 private:
  [[noreturn]] void refuse(int64_t bytes) const;

  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::map<int64_t, int64_t> holes_;  ///< offset to size; no two touch
  int64_t free_bytes_;
};

}  // namespace tilery::driver
