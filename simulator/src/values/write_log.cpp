#include "tilery/simulator/write_log.hpp"

#include <algorithm>

#include "tilery/arch/numbers.hpp"

namespace tilery::simulator {

WriteLog::Region::Region(int64_t address, int64_t bytes)
    : address_(address), bytes_(bytes), is_marked_(arch::ceil_div(bytes, kBlockBytes)) {}

void WriteLog::Region::mark(int64_t begin, int64_t end) {
  begin = std::max<int64_t>(begin - address_, 0);
  end = std::min(end - address_, bytes_);
  if (begin >= end) return;
  for (int64_t block = begin / kBlockBytes; block * kBlockBytes < end; ++block) {
    if (is_marked_[block]) continue;
    marked_.push_back(block);
    is_marked_[block] = true;
  }
}

std::vector<WriteLog::Stretch> WriteLog::Region::take() {
  // A transfer of its own costs the host more than a gap of this size does.
  constexpr int64_t kMaxGap = 4 * kBlockBytes;
  std::ranges::sort(marked_);
  std::vector<Stretch> stretches;
  for (const int64_t block : marked_) {
    const int64_t offset = block * kBlockBytes;
    if (stretches.empty() || offset > stretches.back().offset + stretches.back().bytes + kMaxGap) {
      stretches.push_back({.offset = offset});
    }
    stretches.back().bytes = std::min(offset + kBlockBytes, bytes_) - stretches.back().offset;
  }
  for (const int64_t block : marked_) is_marked_[block] = false;
  marked_ = {};
  return stretches;
}

std::shared_ptr<WriteLog::Region> WriteLog::follow(int64_t address, int64_t bytes) {
  auto region = std::make_shared<Region>(address, bytes);
  if (bytes == 0) return region;
  auto dead = by_end_.upper_bound(address);
  while (dead != by_end_.end() && dead->second.begin < address + bytes) dead = by_end_.erase(dead);
  by_end_[address + bytes] = {address, region};
  return region;
}

std::vector<std::shared_ptr<WriteLog::Region>> WriteLog::regions(int64_t begin, int64_t end) const {
  std::vector<std::shared_ptr<Region>> found;
  for (auto at = by_end_.upper_bound(begin); at != by_end_.end() && at->second.begin < end; ++at) {
    if (auto region = at->second.region.lock()) found.push_back(std::move(region));
  }
  return found;
}

}  // namespace tilery::simulator
