// Finds accesses that no chain of semaphores orders, whichever happened to come first.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "check/access_log.hpp"
#include "check/footprint.hpp"

namespace tilery::simulator {

/// A vector clock: for each unit of the chip, how many of its instructions are known to be over.
using History = std::vector<int64_t>;
using SharedHistory = std::shared_ptr<const History>;

/// The accesses made so far to a core's local memories, or to global memory.
class AddressSpace {
  friend class RaceChecker;
  struct UnitLog {
    size_t unit;
    AccessLog log;
  };
  /// Many cores may store in one, and a log for each would be too large and too slow to search.
  struct PeerWrite {
    size_t unit;
    int64_t epoch;
    uint64_t site;
    Footprint bytes;
  };
  static constexpr size_t kPeerWrites = 256;

  std::vector<UnitLog> reads_;
  std::vector<UnitLog> writes_;
  std::vector<PeerWrite> peer_writes_;  ///< the latest, but for any that another has replaced
  size_t oldest_peer_write_ = 0;
};

/// One engine's or sequencer's part in race detection. When disabled, every call does nothing.
class RaceChecker {
 public:
  RaceChecker(bool enabled, int core, int unit);

  /// Later accesses belong to the instruction at `site`.
  void begin_instruction(uint64_t site);

  /// Orders this unit's later accesses after all that `history` covers. It may be null.
  void acquire(const SharedHistory& history);
  /// What a signal from the current instruction carries.
  [[nodiscard]] SharedHistory release() const;

  /// These throw a `race` fault.
  void touch(AddressSpace& space, const Footprint& footprint, bool is_write);
  void read(AddressSpace& space, const Footprint& footprint) { touch(space, footprint, false); }
  void write(AddressSpace& space, const Footprint& footprint) { touch(space, footprint, true); }
  /// `space` is another core's.
  void write_to_peer(AddressSpace& space, const Footprint& footprint);

 private:
  using Logs = std::vector<AddressSpace::UnitLog>;
  [[nodiscard]] int64_t known_of(size_t unit) const {
    return unit < history_.size() ? history_[unit] : 0;
  }
  void check(AddressSpace& space, const Footprint& footprint, bool is_write) const;
  void check(Logs& logs, const Footprint& footprint) const;
  void record(Logs& logs, const Footprint& footprint);

  bool enabled_;
  size_t unit_;
  uint64_t site_ = 0;
  History history_;  ///< entries past its end are 0
};

}  // namespace tilery::simulator
