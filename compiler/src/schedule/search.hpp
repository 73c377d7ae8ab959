// The one search. It knows tile programs and their cost, and no kind of kernel.
#pragma once

#include <functional>
#include <vector>

#include "schedule/builder.hpp"

namespace tilery::compiler {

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

  /// `visit` gets each mapping that fits, with its estimate; with `only_gains`, each that beats
  /// those before it. Only a `strict` contest lowers them, to see that the code fits too.
  Contest(const Builder& builder, const arch::ChipSpec& chip, bool only_gains, bool strict,
          Visit visit)
      : builder_(builder),
        chip_(chip),
        only_gains_(only_gains),
        strict_(strict),
        visit_(std::move(visit)) {}

  /// Whether a mapping that takes at least so many cycles is worth entering.
  [[nodiscard]] bool admits(double cycles) const { return !only_gains_ || cycles < fastest_; }
  /// `program`, which `model` refers to, is that of `mapping`.
  Obstacle enter(Mapping& mapping, const tile::Program& program, const CostModel& model,
                 int64_t sram_room = 0);

 private:
  const Builder& builder_;
  const arch::ChipSpec& chip_;
  bool only_gains_;
  bool strict_;
  Visit visit_;
  double fastest_ = std::numeric_limits<double>::infinity();
};

/// The best mappings found, the fastest first; none if even the smallest tile does not fit a core.
/// The first fits the sequencer, but the others may not.
std::vector<Mapping> search(const Builder& builder, const arch::ChipSpec& chip);

/// All that `search` could find, not all of which may fit the sequencer. It stops once it has more
/// than `limit`.
std::vector<Mapping> every_mapping(const Builder& builder, const arch::ChipSpec& chip,
                                   size_t limit);

}  // namespace tilery::compiler
