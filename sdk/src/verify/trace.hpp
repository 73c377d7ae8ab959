// Finds the first instruction on which the targets differ, with eight bytes for each instruction:
// `sim` leaves digests, `rtl` is checked against them, and only then is `sim` asked for the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "tilery/comparison.hpp"
#include "tilery/simulator/completion.hpp"
#include "verify/part.hpp"

namespace tilery::verify {

/// Adds `value` to a digest.
uint64_t mix(uint64_t state, uint64_t value);

/// Of the instruction with its operands, and, if `with_bytes`, of what it wrote. Not of its place.
uint64_t digest(const simulator::Completion& completion, bool with_bytes);

/// The completions of one part. Each engine's come in the same order on both targets. An
/// instruction comes after all that it waited for, so the first to differ is a cause and not an
/// effect.
class Trace {
 public:
  /// Observers for the run on `sim`, then the run on `rtl`, then `sim` once more.
  void record(const simulator::Completion& completion);
  void check(const simulator::Completion& completion);
  void recall(const simulator::Completion& completion, int64_t running = 0);

  /// After `record`, if `sim` faulted: `rtl` may have come further with other engines by then.
  void allow_more() { allows_more_ = true; }

  [[nodiscard]] int64_t recorded() const { return recorded_; }
  [[nodiscard]] int64_t checked() const { return checked_; }
  [[nodiscard]] int64_t agreed() const { return agreed_; }
  /// Whether `rtl` finished an instruction otherwise than `sim`.
  [[nodiscard]] bool has_diverged() const { return rtl_.has_value(); }
  /// Whether `sim` finished one that `rtl` did not.
  [[nodiscard]] bool is_unfinished() const;

  /// After `recall`: the instruction that diverged, or else the first that is unfinished.
  void describe(const Part& part, Mismatch& mismatch) const;

 private:
  using EngineId = std::pair<int, int>;  ///< core and unit

  struct Stream {
    std::deque<uint64_t> digests;
    size_t checked = 0;  ///< stops at the first divergence
    size_t recalled = 0;
  };

  struct Snapshot {
    explicit Snapshot(const simulator::Completion& completion);

    arch::Site site;
    arch::Instruction instruction;
    std::vector<std::pair<int64_t, int64_t>> runs;  ///< address and length
    std::vector<std::byte> bytes;
  };

  std::map<EngineId, Stream> streams_;
  bool allows_more_ = false;
  int64_t recorded_ = 0;
  int64_t checked_ = 0;
  int64_t agreed_ = 0;
  std::optional<Snapshot> sim_;
  std::optional<Snapshot> rtl_;
  int64_t running_ = 0;                     ///< the kernel, at `sim_`
  std::map<uint64_t, int64_t> executions_;  ///< of each site, before `sim_`
};

}  // namespace tilery::verify
