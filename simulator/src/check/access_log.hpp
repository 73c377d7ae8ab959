#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "check/footprint.hpp"

namespace tilery::simulator {

/// The latest reads, or the latest writes, of one unit to one address space, oldest first. Whatever
/// another unit is not yet ordered after is a tail of the log, and usually a short one.
class AccessLog {
 public:
  /// At least this many accesses are remembered.
  static constexpr size_t kHistory = 8192;

  struct Conflict {
    int64_t address;
    uint64_t site;
  };

  /// `epoch` numbers the unit's instructions, and never falls.
  void append(const Footprint& footprint, int64_t epoch, uint64_t site);
  /// An access later than `epoch` that shares a byte with `footprint`.
  std::optional<Conflict> find_after(int64_t epoch, const Footprint& footprint) {
    if (latest_epoch_ <= epoch) return {};
    return search(epoch, footprint);
  }

 private:
  static constexpr size_t kBlockEntries = 128;

  struct Entry {
    int64_t epoch;
    uint64_t site;
    Footprint footprint;
  };
  struct Sorted {
    int64_t begin;
    int64_t reach;  ///< the greatest end of this entry and those sorted before it
    const Entry* entry;
  };
  struct Block {
    int64_t begin = 0;
    int64_t end = 0;
    std::vector<Entry> entries;
    std::vector<Sorted> by_address;  ///< made when a full block is first searched whole

    void sort();
    std::optional<Conflict> search(int64_t epoch, const Footprint& footprint);
  };

  std::optional<Conflict> search(int64_t epoch, const Footprint& footprint);

  int64_t latest_epoch_ = 0;
  std::deque<Block> blocks_;
};

}  // namespace tilery::simulator
