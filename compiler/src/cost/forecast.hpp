// How the instructions of a tile program overlap, given their prices.
#pragma once

#include "cost/loops.hpp"

namespace tilery::compiler {

/// A kernel is a pipeline: the first tiles' loads, then the busiest resource's work, then the last
/// tile's way out. A kept tile is loaded only in its first sweep, so that and the later sweeps have
/// bottlenecks of their own.
class CostModel::Forecast : Loops::Totals {
 public:
  /// A search has no use for the traffic.
  Forecast(const CostModel& model, bool counts_traffic);
  /// At most the cycles of `cost`, and far quicker to find.
  [[nodiscard]] double floor() const;
  [[nodiscard]] Cost cost() const;

 private:
  static constexpr size_t kMaxKept = 3;  // further kept loads are spread over all the sweeps

  void charge(Load& load, arch::Engine::Code engine, const Price& price, Runs runs);
  void add_load(const tile::Op& op, const OpPrice& priced, const Loops::OpRuns& counted);
  /// `load` is the work of the sweeps in which the tiles are fetched, and `sweeps` how many there
  /// are.
  void add_multicast(const tile::Op& op, const OpPrice& priced, const Loops::OpRuns& counted,
                     Runs sweeps, Load& load);
  /// The work of the sweeps in which the kept loads with these bits, and no others, run.
  [[nodiscard]] Load regime(size_t fetching) const;
  /// Cycles that the arithmetic waits for copies that queue behind others.
  [[nodiscard]] double stalls(double iteration) const;
  /// A tile's slots go round from its writer to its reader and back no faster than this.
  [[nodiscard]] double turnover() const;

  const CostModel& model_;
  const tile::Program& program_;
  const Loops& loops_;
  bool counts_traffic_;
  double ahead_ = 4;  // tiles that the innermost loop's loads can have under way
  Loops::PerDepth loading_{};
  size_t kept_ = 0;
  std::array<Load, kMaxKept> first_sweep_{};
  std::array<double, kMaxKept> first_share_{};  // of all the sweeps
  Load head_{};                                 // before the first arithmetic
  double multicast_latency_ = 0;                // that the first tile cannot hide
  double multicast_delay_ = 0;                  // from a slice's store to its tile's arrival
  double multicast_lead_ = ahead_;  // tiles that are sent before the last result is stored
  double multicast_share_ = 0;      // of the sweeps that have one
};

}  // namespace tilery::compiler
