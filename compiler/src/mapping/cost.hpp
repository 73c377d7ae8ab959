// Predicts a mapping's cycles from the engines' latency formulas. It only ranks candidates: every
// figure that a user sees comes from the simulator.
#pragma once

#include <vector>

#include "mapping/tile_plan.hpp"

namespace tilery::compiler {

/// Scalar registers and semaphores that a kernel's code may use.
inline constexpr int kKernelRegisters = arch::kScalarRegisters - 5;
inline constexpr int kKernelSemaphores = arch::kSemaphores - 3;

/// Prices every way of sharing out and ordering the tiles of one plan.
class CostModel {
 public:
  CostModel(const Problem& problem, const TilePlan& plan, const arch::ChipSpec& chip);

  /// Whether the tiles fit the core's memories with one copy each, without which nothing does.
  [[nodiscard]] bool can_fit() const { return can_fit_; }
  /// Infinite if the mapping needs more of something than a core has.
  [[nodiscard]] double cycles(const Mapping& mapping) const;

 private:
  /// Cycles of each resource for one run of a step.
  struct Price {
    double engine = 0;
    double latency = 0;  ///< after the engine is free, until the result is there
    double port = 0;
    double dram = 0;  ///< with all of the chip's channels
    double shared_sram = 0;
    double words = 0;
  };

  [[nodiscard]] Price price_copy(const arch::Copy& copy, bool in_dram) const;
  [[nodiscard]] bool fits(const Mapping& mapping) const;

  const Problem& problem_;
  const TilePlan& plan_;
  const arch::ChipSpec& chip_;
  std::vector<Price> prices_;
  std::vector<int64_t> counts_;   // tiles along each axis
  std::vector<double> fullness_;  // the mean tile's share of a full one's work, along each axis
  bool can_fit_ = false;
};

/// The size along each axis whose multiples keep the engines full.
Shape granules(const Problem& problem, size_t lane_axis, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
