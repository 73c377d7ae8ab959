// The part of a forecast that the loops settle, whatever the staging: how often each instruction
// runs, and the work of all but the loads.
#pragma once

#include <array>

#include "cost/model.hpp"

namespace tilery::compiler {

/// This share of the sequencer's time is added, so that of two equals the shorter run is simulated.
inline constexpr double kSequencerWeight = 0.05;

/// How often something runs: on the busiest core, and on average.
struct Runs {
  double most = 1;
  double mean = 1;
};

enum Resource { kPort = arch::kEngines, kDram, kSharedSram, kNoc, kSequencer, kResources };
/// The cycles that each is busy.
using Load = std::array<double, kResources>;

struct CostModel::Loops {
  using PerEngine = std::array<double, arch::kEngines>;
  using PerDepth = std::array<double, arch::kLoopDepth + 1>;

  struct OpRuns {
    size_t depth = 0;
    Runs whole;
    Runs full;  ///< in full tiles
  };

  struct TileUse {
    size_t depth = 0;
    double fills = 0;
    // Cycles for each, if nothing else were under way. Loads are left out.
    double writing = 0;
    double reading = 0;
  };

  struct Totals {
    double cores = 1;
    double barrier = 0;  ///< cycles, across the network and back
    size_t innermost = 0;
    bool is_pipelined = false;
    PerEngine ragged{};  ///< what the short last iterations of each inner loop save
    PerDepth repeats{1};
    Load always{};
    Load tail{};        ///< after the last load
    PerEngine alone{};  ///< for the mean tile
    PerEngine last{};   ///< for the last, which may be ragged
    PerEngine latency{};
    double messages = 0;  ///< waits for other cores, which nothing hides
    Traffic traffic;

    /// From the last load to the end of the barrier.
    [[nodiscard]] double way_out() const;
    /// The cycles of a program with this much work, if all that can overlap did.
    [[nodiscard]] double floor(const Load& work) const;
  };

  explicit Loops(const CostModel& whole) : model(whole) {}

  /// Works out the members for the program as it is now.
  void count();

  [[nodiscard]] Runs repeats(AxisSet loops) const;
  void add(Load& load, arch::Engine::Code engine, const Price& price, Runs runs) const;
  void add(Traffic& traffic, const Price& price, Runs runs) const;
  /// With every core doing the same, and nothing else under way.
  [[nodiscard]] double alone(const Price& price) const;

  const CostModel& model;
  std::vector<Runs> trips;  ///< of each axis's loop
  std::vector<OpRuns> ops;
  std::vector<TileUse> tiles;
  Totals totals;

 private:
  OpRuns add_op(const tile::Op& op, const OpPrice& priced);
  void add_send(const tile::Op& op, const Price& price);
};

}  // namespace tilery::compiler
