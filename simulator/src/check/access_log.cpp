#include "check/access_log.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tilery::simulator {

void AccessLog::append(const Footprint& footprint, int64_t epoch, uint64_t site) {
  if (blocks_.empty() || blocks_.back().entries.size() == kBlockEntries) {
    Block fresh{.begin = footprint.begin(), .end = footprint.end()};
    if (blocks_.size() > kHistory / kBlockEntries) {
      fresh.entries = std::move(blocks_.front().entries);
      fresh.entries.clear();
      blocks_.pop_front();
    }
    fresh.entries.reserve(kBlockEntries);
    blocks_.push_back(std::move(fresh));
  }
  Block& block = blocks_.back();
  block.entries.push_back({epoch, site, footprint});
  block.begin = std::min(block.begin, footprint.begin());
  block.end = std::max(block.end, footprint.end());
  latest_epoch_ = epoch;
}

std::optional<AccessLog::Conflict> AccessLog::search(int64_t epoch, const Footprint& footprint) {
  for (Block& block : std::views::reverse(blocks_)) {
    if (block.entries.back().epoch <= epoch) break;
    if (block.begin >= footprint.end() || footprint.begin() >= block.end) continue;
    if (const auto conflict = block.search(epoch, footprint)) return conflict;
  }
  return {};
}

void AccessLog::Block::sort() {
  by_address.reserve(entries.size());
  for (const Entry& entry : entries) {
    by_address.push_back({entry.footprint.begin(), entry.footprint.end(), &entry});
  }
  std::ranges::stable_sort(by_address, {}, &Sorted::begin);
  for (size_t i = 1; i < by_address.size(); ++i) {
    by_address[i].reach = std::max(by_address[i].reach, by_address[i - 1].reach);
  }
}

std::optional<AccessLog::Conflict> AccessLog::Block::search(int64_t epoch,
                                                            const Footprint& footprint) {
  if (entries.size() < kBlockEntries || entries.front().epoch <= epoch) {
    for (auto entry = entries.rbegin(); entry != entries.rend() && entry->epoch > epoch; ++entry) {
      if (const auto address = entry->footprint.overlap(footprint)) {
        return Conflict{*address, entry->site};
      }
    }
    return {};
  }
  if (by_address.empty()) sort();
  auto next = std::ranges::lower_bound(by_address, footprint.end(), {}, &Sorted::begin);
  while (next != by_address.begin()) {
    if ((--next)->reach <= footprint.begin()) break;
    if (const auto address = next->entry->footprint.overlap(footprint)) {
      return Conflict{*address, next->entry->site};
    }
  }
  return {};
}

}  // namespace tilery::simulator
