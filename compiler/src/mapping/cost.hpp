// Predicts a mapping's cycles from the engines' latency formulas. It only ranks candidates: every
// figure that a user sees comes from the simulator.
#pragma once

#include <vector>

#include "mapping/tile_plan.hpp"

namespace tilery::compiler {

/// Scalar registers and semaphores that a kernel's code may use.
inline constexpr int kKernelRegisters = arch::kScalarRegisters - 5;
inline constexpr int kKernelSemaphores = arch::kSemaphores - 4;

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
  };

  struct StepPrice {
    Price full;
    double words = 0;
    /// For each axis with a ragged edge, the mean tile's share of a full one's engine time.
    std::vector<std::pair<size_t, double>> shares;
  };

  [[nodiscard]] Price price(const Step& step, const Shape& sizes) const;
  [[nodiscard]] Price price_copy(const arch::Copy& copy, bool in_dram) const;
  [[nodiscard]] bool fits(const Mapping& mapping) const;

  const Problem& problem_;
  const TilePlan& plan_;
  const arch::ChipSpec& chip_;
  std::vector<StepPrice> prices_;
  std::vector<int64_t> counts_;  // tiles along each axis
  double staging_ = 0;           // cycles of the copy to shared SRAM that comes first
  bool can_fit_ = false;
};

}  // namespace tilery::compiler
