// What the sequencer and the engines of one core have in common.
#pragma once

#include <cstdint>

#include "check/race_detector.hpp"
#include "core/bank_conflicts.hpp"
#include "core/core.hpp"
#include "core/semaphores.hpp"
#include "datapath/datapath.hpp"
#include "kernel/calendar.hpp"
#include "kernel/cycle.hpp"
#include "kernel/pacer.hpp"
#include "memory/global_memory.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::simulator {

class Probe;
class Route;

/// The parts of a core, and of the chip around it, that its units share.
struct CoreParts : CoreAdapter {
  GlobalMemory& global;
  Route& route;  ///< that `global` takes
  Pacer& pacer;
  const Probe& probe;

  LocalMemory local;
  AddressSpace local_accesses;
  Semaphores semaphores;
  Resource transfer_port;
  BankConflicts banks{chip};
  arch::Counters counters;  ///< those that count events rather than time

  /// Of another core of this chip.
  [[nodiscard]] CoreParts& peer(int core) const;
  [[nodiscard]] int64_t number_on_chip() const { return number % chip.core.count; }
  /// Whether an instruction may give this as its chip, other than 0.
  [[nodiscard]] bool is_neighbour(int64_t named) const { return links.reaches(named); }
  /// The number of this core's chip, or of the one that it names so.
  [[nodiscard]] int64_t place_of(int64_t named = 0) const {
    const int64_t own = number / chip.core.count;
    return named == 0 ? own : links.chip_at(own, named);
  }
};

/// A state machine that its core advances in the cycles it is due, and at any other time
/// harmlessly. Units are made anew for each launch.
class Unit {
 public:
  Unit(const Unit&) = delete;
  Unit& operator=(const Unit&) = delete;

  /// `kNever` while it waits for something else to happen.
  [[nodiscard]] Cycle due() const { return due_; }
  /// The instruction being started or run.
  [[nodiscard]] uint64_t site() const { return site_; }
  [[nodiscard]] Core::Wait wait() const {
    return lacking_ == 0 ? Core::Wait{} : Core::Wait{site_, lacking_};
  }
  void on_raised(uint32_t semaphores, Cycle now) {
    if ((semaphores & lacking_) != 0) due_ = now;
  }

 protected:
  Unit(CoreParts& core, int unit)
      : core_(core),
        races_(core.options.detect_races && !core.links.is_mirrored(), core.number, unit),
        unit_(unit) {}
  ~Unit() = default;

  /// Of the instruction being started.
  [[nodiscard]] Detail detail() const {
    const Options& options = core_.options;
    if (!options.timing_only) return Detail::all;
    if (!options.detail) return Detail::none;
    return options.detail(core_.number_on_chip(), arch::Site::unpack(site_).word);
  }

  void move_to(int64_t word) { site_ = arch::Site{core_.number, unit_, word}.pack(); }

  bool can_take(int64_t mask, int64_t amount, int64_t link = kNoLink) {
    lacking_ = core_.semaphores.lacking(static_cast<uint32_t>(mask), amount, link);
    return lacking_ == 0;
  }
  /// Takes `amount` from every semaphore in `mask`, or from none if one lacks it.
  bool try_take(int64_t mask, int64_t amount, int64_t link = kNoLink) {
    if (!can_take(mask, amount, link)) return false;
    core_.semaphores.take(static_cast<uint32_t>(mask), amount, races_, link);
    return true;
  }

  CoreParts& core_;
  RaceChecker races_;
  Cycle due_ = kNever;

 private:
  int unit_;
  uint64_t site_ = arch::Site::kNone;
  uint32_t lacking_ = 0;
};

}  // namespace tilery::simulator
