// The one search. It knows tile programs and their cost, and no kind of kernel.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "schedule/builder.hpp"

namespace tilery::compiler {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

enum class Obstacle {
  none,
  scratchpad,
  accumulators,
  shared_sram,
  semaphores,
  code,
  no_reuse,
  sharers
};
/// Throws `Error` unless there is none.
void require_none(Obstacle obstacle);
/// Of those that its footprint shows, with so many bytes of the shared SRAM free.
Obstacle obstacle_of(const tile::Program& program, int64_t sram_room, const arch::ChipSpec& chip);

/// Of rising `sizes`, the first that is at least `target`, or else the last below it; failing that,
/// the closest.
int64_t nearest(const Shape& sizes, double target, bool at_least = true);

/// Among the mappings of one tiling.
class Contest {
 public:
  using Visit = std::function<void(const Mapping&)>;

  /// `visit` gets each mapping that fits, with its estimate; or, given a `limit`, each that is
  /// below that and beats those before it. Only a `strict` contest lowers them, to see that the
  /// code fits too.
  Contest(const Builder& builder, const arch::ChipSpec& chip, std::optional<double> limit,
          bool strict, Visit visit)
      : builder_(builder),
        chip_(chip),
        only_gains_(limit.has_value()),
        strict_(strict),
        visit_(std::move(visit)),
        limit_(limit.value_or(kNever)) {}

  /// Whether a mapping that takes at least so many cycles is worth entering.
  [[nodiscard]] bool admits(double cycles) {
    if (cycles < std::min(limit_, fastest_)) return true;
    floor_ = std::min(floor_, cycles);
    return false;
  }
  /// No mapping that it did not admit takes fewer cycles.
  [[nodiscard]] double floor() const { return floor_; }
  /// Whether the winner might be another without the limit. A strict contest does not lower what is
  /// over it. And a forecast of very ragged tiles can fall below its own floor, so that it matters
  /// which mappings were entered before.
  [[nodiscard]] bool is_in_doubt() const { return is_in_doubt_; }
  /// `program`, which `model` refers to, is that of `mapping`.
  Obstacle enter(Mapping& mapping, const tile::Program& program, const CostModel& model,
                 int64_t sram_room = 0);

 private:
  const Builder& builder_;
  const arch::ChipSpec& chip_;
  bool only_gains_;
  bool strict_;
  Visit visit_;
  double limit_;
  double fastest_ = kNever;
  double floor_ = kNever;
  bool is_in_doubt_ = false;
};

/// What is known of one tiling.
struct TilingTrial {
  /// Finds its best mapping if that takes at most `limit` cycles, and otherwise raises its floor.
  void price(double limit, const Builder& builder, const arch::ChipSpec& chip, bool strict = false);

  Tiling tiling;
  double floor = 0;  ///< of its cycles; its mapping's, if it has one
  std::shared_ptr<const Mapping> mapping{};
};

/// The tilings that a search has met. It prices each only as far as it must to see that it is no
/// gain, and finishes that for the runners-up only if they are asked for.
class Findings {
 public:
  /// Searches.
  Findings(const Builder& builder, const arch::ChipSpec& chip);

  /// It fits the sequencer. None if even the smallest tile does not fit a core.
  [[nodiscard]] const std::optional<Mapping>& best() const { return best_; }
  /// The best mapping of each of up to `count` tilings, the fastest first, if its estimate is at
  /// most `slowdown` times the first's. The others may not fit the sequencer. `builder` and `chip`
  /// must equal those that were searched.
  [[nodiscard]] std::vector<Mapping> leaders(const Builder& builder, const arch::ChipSpec& chip,
                                             size_t count, double slowdown) const;
  [[nodiscard]] size_t tilings() const { return trials_.size(); }

 private:
  std::vector<TilingTrial> trials_;  // that may fit; of two as fast, the earlier leads
  std::optional<Mapping> best_;
  bool strict_ = false;
};

/// All that a search could find, not all of which may fit the sequencer. It stops once it has more
/// than `limit`.
std::vector<Mapping> every_mapping(const Builder& builder, const arch::ChipSpec& chip,
                                   size_t limit);

}  // namespace tilery::compiler
