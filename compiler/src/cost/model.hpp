// Predicts a tile program's cycles from the prices of its instructions. It only ranks candidates:
// every result that a user sees comes from the simulator. Its few constants were fitted on random
// matmuls on the three presets, with other seeds than the benchmark's.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "price/price.hpp"
#include "tile_ir/program.hpp"

namespace tilery::compiler {

struct Cost {
  double cycles = 0;
  double after_loading = 0;  ///< the part of them that is left when the load engine has finished
  Traffic traffic;
};

/// It prices the instructions once, and refers to the program. A search may then change the
/// program's slots and staging, and ask again.
class CostModel {
 public:
  CostModel(const tile::Program& program, const arch::ChipSpec& chip);

  CostModel(const CostModel&) = delete;
  CostModel& operator=(const CostModel&) = delete;
  ~CostModel();

  /// To be called when its splits or its loops have changed as well.
  void forget_loops() { knows_loops_ = false; }
  /// No program with these instructions and splits takes fewer cycles.
  [[nodiscard]] double floor() const;
  /// Nor one with these loops as well, whatever its staging.
  [[nodiscard]] double floor_in_loops() const;
  /// Nor one in which the arrays and the DRAM are busy for so many.
  [[nodiscard]] static double side_by_side(double arithmetic, double dram);
  [[nodiscard]] Cost cost() const;
  /// Those of `cost` if they are below `limit`, and otherwise any number that is not.
  [[nodiscard]] double cycles(double limit) const;

 private:
  struct OpPrice {
    Price full;
    /// For each axis with a ragged edge, the share of its time that the last tile saves.
    std::vector<std::pair<size_t, double>> savings{};
    double words = 0;
    bool is_awaited = true;  ///< by the first matmul, if there is any
  };

  /// The copies that take the place of a load. If it is direct, the last is what a core receives.
  struct MulticastPrice {
    Price fetch;
    Price publish;
    Price gather;
  };

  struct Loops;
  class Forecast;

  template <template <class> class Fields>
  OpPrice price(const tile::Op& op, const Fields<tile::Operand>& fields) const;
  [[nodiscard]] const Loops& loops() const;
  /// What a ragged edge with this `saving` leaves of the busiest core's work.
  [[nodiscard]] double busiest_share(size_t axis, double saving) const;
  [[nodiscard]] const MulticastPrice& multicast_price(const tile::Op& load) const;

  const tile::Program& program_;
  const arch::ChipSpec& chip_;
  std::vector<OpPrice> prices_;
  mutable std::map<std::tuple<int, int64_t, int64_t>, MulticastPrice> multicasts_;
  std::unique_ptr<Loops> loops_;
  mutable bool knows_loops_ = false;
};

}  // namespace tilery::compiler
