#include "check/access_log.hpp"

#include <algorithm>

#include "tilery/arch/address.hpp"

namespace tilery::simulator {
namespace {

/// Tells shared SRAM from DRAM. No footprint lies in both.
size_t memory_of(const Footprint& footprint) {
  return footprint.begin() < arch::kSharedSramBase ? 0 : 1;
}

}  // namespace

void AccessLog::begin_block() {
  if (blocks_.size() < kBlocks) {
    newest_ = blocks_.size();
    blocks_.emplace_back().entries.reserve(kBlockEntries);
    return;
  }
  newest_ = (newest_ + 1) % kBlocks;
  Block& block = blocks_[newest_];
  block.extents = {};
  block.entries.clear();
  block.shapes.clear();
  block.by_address.clear();
}

size_t AccessLog::Block::shape_of(const Footprint& footprint) {
  constexpr size_t kShapesTried = 4;
  for (size_t age = 1; age <= std::min(shapes.size(), kShapesTried); ++age) {
    if (shapes[shapes.size() - age].has_shape_of(footprint)) return shapes.size() - age;
  }
  shapes.push_back(footprint);
  return shapes.size() - 1;
}

void AccessLog::append(const Footprint& footprint, int64_t epoch, uint64_t site) {
  if (blocks_.empty() || blocks_[newest_].entries.size() == kBlockEntries) begin_block();
  Block& block = blocks_[newest_];
  block.entries.push_back(
      {epoch, footprint.begin(), footprint.end(), site, block.shape_of(footprint)});
  Extent& extent = block.extents[memory_of(footprint)];
  extent = {std::min(extent.begin, footprint.begin()), std::max(extent.end, footprint.end())};
  block.latest_epoch = latest_epoch_ = epoch;
}

std::optional<AccessLog::Conflict> AccessLog::search(int64_t epoch, const Footprint& footprint) {
  const size_t memory = memory_of(footprint);
  size_t at = newest_;
  for (size_t left = blocks_.size(); left > 0; --left, at = (at == 0 ? kBlocks : at) - 1) {
    Block& block = blocks_[at];
    if (block.latest_epoch <= epoch) break;
    const auto [begin, end] = block.extents[memory];
    if (begin >= footprint.end() || footprint.begin() >= end) continue;
    if (const auto conflict = block.search(epoch, footprint)) return conflict;
  }
  return {};
}

void AccessLog::Block::sort() {
  by_address.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    by_address.push_back({entries[i].begin, entries[i].end, i});
  }
  std::ranges::stable_sort(by_address, {}, &Sorted::begin);
  for (size_t i = 1; i < by_address.size(); ++i) {
    by_address[i].reach = std::max(by_address[i].reach, by_address[i - 1].reach);
  }
}

inline std::optional<AccessLog::Conflict> AccessLog::Block::meet(const Entry& entry,
                                                                 const Footprint& footprint) const {
  // One test, as the host could predict neither of two.
  if (std::max(entry.begin, footprint.begin()) >= std::min(entry.end, footprint.end())) return {};
  Footprint earlier = shapes[entry.shape];
  const auto address = earlier.shift(entry.begin - earlier.begin()).overlap(footprint);
  if (!address) return {};
  return Conflict{*address, entry.site};
}

std::optional<AccessLog::Conflict> AccessLog::Block::search(int64_t epoch,
                                                            const Footprint& footprint) {
  if (entries.size() < kBlockEntries || entries.front().epoch <= epoch) {
    for (auto entry = entries.rbegin(); entry != entries.rend() && entry->epoch > epoch; ++entry) {
      if (const auto conflict = meet(*entry, footprint)) return conflict;
    }
    return {};
  }
  if (by_address.empty()) sort();
  auto next = std::ranges::lower_bound(by_address, footprint.end(), {}, &Sorted::begin);
  while (next != by_address.begin()) {
    if ((--next)->reach <= footprint.begin()) break;
    if (const auto conflict = meet(entries[next->entry], footprint)) return conflict;
  }
  return {};
}

}  // namespace tilery::simulator
