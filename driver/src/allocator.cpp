#include "allocator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "tilery/arch/numbers.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::driver {

Allocator::Allocator(int64_t capacity)
    : capacity_(capacity), free_bytes_(capacity / kAlignment * kAlignment) {
  if (free_bytes_ > 0) holes_[0] = free_bytes_;
}

int64_t Allocator::allocate(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > free_bytes_) refuse(bytes);
  const int64_t size = arch::round_up(bytes, kAlignment);
  auto best = holes_.end();
  for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
    if (hole->second >= size && (best == holes_.end() || hole->second < best->second)) best = hole;
  }
  if (best == holes_.end()) refuse(bytes);
  const auto [offset, room] = *best;
  holes_.erase(best);
  if (room > size) holes_[offset + size] = room - size;
  free_bytes_ -= size;
  return offset;
}

void Allocator::release(int64_t offset, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  int64_t size = arch::round_up(bytes, kAlignment);
  free_bytes_ += size;
  auto after = holes_.lower_bound(offset);
  if (after != holes_.end() && after->first == offset + size) {
    size += after->second;
    after = holes_.erase(after);
  }
  if (after != holes_.begin()) {
    const auto before = std::prev(after);
    if (before->first + before->second == offset) {
      before->second += size;
      return;
    }
  }
  holes_[offset] = size;
}

int64_t Allocator::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return free_bytes_;
}

void Allocator::refuse(int64_t bytes) const {
  std::string message = fmt::format(
      "out of device memory: {} bytes are needed, and {} of the DRAM's {} are available", bytes,
      free_bytes_, capacity_);
  if (bytes <= free_bytes_) {
    int64_t largest = 0;
    for (const auto& [offset, size] : holes_) largest = std::max(largest, size);
    message += fmt::format(", but the largest piece is {}", largest);
  }
  throw OutOfMemory(message, bytes, free_bytes_);
}

}  // namespace tilery::driver
