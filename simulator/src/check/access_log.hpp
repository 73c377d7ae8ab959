#pragma once

#include <array>
#include <cstdint>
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
  static constexpr size_t kBlocks = kHistory / kBlockEntries + 1;

  struct Entry {
    int64_t epoch;
    int64_t begin;
    int64_t end;
    uint64_t site;
    size_t shape;
  };
  struct Sorted {
    int64_t begin;
    int64_t reach;  ///< the greatest end of this entry and those sorted before it
    size_t entry;
  };
  /// Addresses from `begin` up to `end`; at first, none.
  struct Extent {
    int64_t begin = INT64_MAX;
    int64_t end = INT64_MIN;
  };
  struct Block {
    /// Of the accesses to each memory. One extent would span all that lies between the two.
    std::array<Extent, 2> extents;
    int64_t latest_epoch = 0;
    std::vector<Entry> entries;
    std::vector<Footprint> shapes;   ///< shared by entries that differ only in their address
    std::vector<Sorted> by_address;  ///< made when a full block is first searched whole

    size_t shape_of(const Footprint& footprint);
    void sort();
    [[nodiscard]] std::optional<Conflict> meet(const Entry& entry,
                                               const Footprint& footprint) const;
    std::optional<Conflict> search(int64_t epoch, const Footprint& footprint);
  };

  void begin_block();
  std::optional<Conflict> search(int64_t epoch, const Footprint& footprint);

  int64_t latest_epoch_ = 0;
  std::vector<Block> blocks_;  ///< a ring, once there are `kBlocks`
  size_t newest_ = 0;
};

}  // namespace tilery::simulator
