#pragma once

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "simulator/rig.hpp"

namespace tilery::testing {

/// Writes one core's code with just the semaphores that its accesses need, so that the engines
/// overlap wherever they may.
class OrderedCode {
 public:
  /// Regions that do not overlap, each named by a number of the caller's.
  struct Accesses {
    std::vector<int64_t> reads;
    std::vector<int64_t> writes;
  };

  /// `rotation` varies which semaphores are used.
  OrderedCode(const arch::ChipSpec& chip, int rotation) : chip_(chip), rotation_(rotation) {}

  /// `slots` are those of an engine's instruction that neither waits nor signals.
  void queue(int engine, arch::Opcode opcode, std::vector<arch::Operand> slots,
             const Accesses& accesses, std::vector<arch::LaneStep> steps = {});
  /// An instruction that touches no memory.
  template <template <class> class Fields>
  void add(arch::Opcode opcode, const Fields<arch::Operand>& fields) {
    pending_.push_back({opcode, slots_of(fields)});
  }
  /// Reads after every store so far.
  void read(arch::ReadFields<arch::Operand> fields);
  void loop(arch::Operand count, const arch::EndFields<arch::Operand>& end,
            const std::function<void()>& body);
  /// A barrier across the chip. Every core gives the same `number`, below 8, and `give`.
  void meet(int number, int64_t give, int engine, bool broadcast);
  Code finish();

  template <template <class> class Fields>
  static std::vector<arch::Operand> slots_of(const Fields<arch::Operand>& fields) {
    const auto slots = std::bit_cast<arch::Slots<Fields, arch::Operand>>(fields);
    return {slots.begin(), slots.end()};
  }

 private:
  struct Pending {
    arch::Opcode opcode;
    std::vector<arch::Operand> slots;
    std::vector<arch::LaneStep> steps;
  };
  /// For each engine, how many pending instructions there are up to one of interest.
  using Positions = std::array<size_t, arch::kEngines>;

  [[nodiscard]] int64_t semaphore(int number) const;
  [[nodiscard]] int64_t between(int giver, int taker) const;
  void sync(const arch::SyncFields<arch::Operand>& fields) { add(arch::Opcode::sync, fields); }
  /// Every engine waits for every other.
  void barrier();
  void flush();

  const arch::ChipSpec& chip_;
  int rotation_;
  Code code_;
  std::vector<Pending> pending_;  ///< since the last barrier; these may yet have to signal
  std::map<int64_t, Positions> last_read_;
  std::map<int64_t, Positions> last_write_;
  std::array<Positions, arch::kEngines> waited_{};
};

}  // namespace tilery::testing
