#include "allocator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "tilery/arch/address.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::driver {
namespace {

using Holes = std::map<int64_t, int64_t>;

int64_t total_size(const Holes& holes) {
  int64_t total = 0;
  for (const auto& [offset, size] : holes) total += size;
  return total;
}

Holes intersection(const Holes& a, const Holes& b) {
  Holes both;
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
    const int64_t begin = std::max(x->first, y->first);
    const int64_t end = std::min(x->first + x->second, y->first + y->second);
    if (begin < end) both.emplace_hint(both.end(), begin, end - begin);
    ++(x->first + x->second == end ? x : y);
  }
  return both;
}

/// The block lies within one hole.
void take_block(Holes& holes, int64_t offset, int64_t size) {
  const auto hole = std::prev(holes.upper_bound(offset));
  const int64_t end = hole->first + hole->second;
  hole->second = offset - hole->first;
  if (hole->second == 0) holes.erase(hole);
  if (offset + size < end) holes[offset + size] = end - offset - size;
}

void return_block(Holes& holes, int64_t offset, int64_t size) {
  auto after = holes.lower_bound(offset);
  if (after != holes.end() && after->first == offset + size) {
    size += after->second;
    after = holes.erase(after);
  }
  if (after != holes.begin()) {
    const auto before = std::prev(after);
    if (before->first + before->second == offset) {
      before->second += size;
      return;
    }
  }
  holes[offset] = size;
}

}  // namespace

Allocator::Allocator(int64_t capacity, int64_t chips, int64_t base)
    : capacity_(capacity), is_dram_(base < arch::kSharedSramBase), holes_(chips) {
  if (capacity < kAlignment) return;
  for (Holes& holes : holes_) holes[base] = capacity / kAlignment * kAlignment;
}

int64_t Allocator::allocate(int64_t bytes, ChipRange chips) {
  const std::lock_guard lock(mutex_);
  const auto all = std::span(holes_).subspan(chips.first, chips.count);
  Holes common = all.front();
  for (const Holes& holes : all.subspan(1)) {
    if (holes != common) common = intersection(common, holes);
  }
  auto best = common.end();
  for (auto hole = common.begin(); hole != common.end(); ++hole) {
    if (hole->second >= bytes && (best == common.end() || hole->second < best->second)) best = hole;
  }
  if (best == common.end()) refuse(bytes, common);
  for (Holes& holes : all) take_block(holes, best->first, arch::round_up(bytes, kAlignment));
  return best->first;
}

void Allocator::release(int64_t offset, int64_t bytes, ChipRange chips) {
  const std::lock_guard lock(mutex_);
  for (Holes& holes : std::span(holes_).subspan(chips.first, chips.count)) {
    return_block(holes, offset, arch::round_up(bytes, kAlignment));
  }
}

int64_t Allocator::free_bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t least = capacity_;
  for (const Holes& holes : holes_) least = std::min(least, total_size(holes));
  return least;
}

void Allocator::refuse(int64_t bytes, const Holes& holes) const {
  const int64_t available = total_size(holes);
  std::string message =
      fmt::format("out of device memory: {} bytes are needed, and {} of the {}'s {} are available",
                  bytes, available, is_dram_ ? "DRAM" : "shared SRAM", capacity_);
  if (bytes <= available) {
    int64_t largest = 0;
    for (const auto& [offset, size] : holes) largest = std::max(largest, size);
    message += fmt::format(", but the largest piece is {}", largest);
  }
  throw OutOfMemory(message, bytes, available);
}

}  // namespace tilery::driver
