#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "tilery/driver/driver.hpp"

namespace tilery::driver {

/// Best-fit allocation of each chip's addresses, in multiples of `kAlignment`. Thread-safe.
class Allocator {
 public:
  static constexpr int64_t kAlignment = 256;

  /// Of the memory that begins at `base`: the DRAM, or the shared SRAM of a chip without any.
  explicit Allocator(int64_t capacity, int64_t chips = 1, int64_t base = 0);

  /// The address of `bytes` > 0, which is the same on all of `chips`. Throws `OutOfMemory`.
  int64_t allocate(int64_t bytes, ChipRange chips = {});
  void release(int64_t offset, int64_t bytes, ChipRange chips = {});

  [[nodiscard]] int64_t capacity() const { return capacity_; }
  /// Of the fullest chip.
  [[nodiscard]] int64_t free_bytes() const;

 private:
  using Holes = std::map<int64_t, int64_t>;  ///< offset to size; no two touch

  [[noreturn]] void refuse(int64_t bytes, const Holes& holes) const;

  const int64_t capacity_;
  const bool is_dram_;
  mutable std::mutex mutex_;
  std::vector<Holes> holes_;  ///< of each chip
};

}  // namespace tilery::driver
