// Predicts a mapping's cycles from the prices of its instructions. It only ranks candidates: every
// result that a user sees comes from the simulator. Its few constants were fitted on random matmuls
// on the three presets, with other seeds than the benchmark's.
#pragma once

#include <map>
#include <vector>

#include "cost/price.hpp"
#include "schedule/nest/needs.hpp"

namespace tilery::compiler {

/// Prices every way of sharing out, ordering and supplying the tiles of one plan that can fit.
class CostModel {
 public:
  CostModel(const Problem& problem, const TilePlan& plan, const arch::ChipSpec& chip);

  /// No mapping with this split takes fewer cycles.
  [[nodiscard]] double floor(const std::vector<int64_t>& split) const;
  /// For a mapping with no obstacle.
  [[nodiscard]] double cycles(const Mapping& mapping, const Needs& needs) const;
  /// The part of them that is left when the load engine has finished.
  [[nodiscard]] double cycles_after_loading(const Mapping& mapping, const Needs& needs) const;
  [[nodiscard]] Traffic traffic(const Mapping& mapping, const Needs& needs) const;

 private:
  struct StepPrice {
    Price full;
    /// For each axis with a ragged edge, the mean tile's share of a full one's engine time.
    std::vector<std::pair<size_t, double>> shares;
  };

  /// The three copies that take the place of a load.
  struct MulticastPrice {
    Price fetch;
    Price publish;
    Price gather;
  };

  class Forecast;

  [[nodiscard]] Price price(const Step& step, const Shape& sizes) const;
  /// What a ragged edge with this `share` leaves of the busiest core's work.
  [[nodiscard]] double busiest_share(size_t axis, int64_t split, double share) const;
  [[nodiscard]] const MulticastPrice& multicast_price(int operand, int64_t sharers) const;

  const Problem& problem_;
  const TilePlan& plan_;
  const arch::ChipSpec& chip_;
  std::vector<StepPrice> prices_;
  std::vector<int64_t> counts_;  // tiles along each axis
  mutable std::map<std::pair<int, int64_t>, MulticastPrice> multicasts_;
};

}  // namespace tilery::compiler
