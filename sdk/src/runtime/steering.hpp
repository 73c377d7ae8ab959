// The few values that steer the chip: indices, the positions that bound attention, and the ends of
// groups. A run without values computes them all the same wherever their inputs are given.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/report.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::runtime {

/// What one timing-only launch computes. A product's result is never known.
class Steering {
 public:
  /// `given` says of each input whether there are values for it. `executable` must outlive this.
  Steering(const Executable& executable, std::vector<bool> given, double routing_skew,
           double routing_quantile);

  /// Whether the chip has to hold the input's values.
  [[nodiscard]] bool needs(size_t input) const { return needed_[input]; }
  /// Whether the set-up program computes any.
  [[nodiscard]] bool prepares_values() const;
  /// Whether values that are given or computed steer a kernel of the main program in this way.
  [[nodiscard]] bool knows(Executable::Dataflow::Steering steering) const;
  /// Whether any that it computes pass from chip to chip.
  [[nodiscard]] bool exchanges_values() const;
  /// For an instruction of one of the executable's two programs.
  [[nodiscard]] simulator::Detail detail(const Executable::Code& code, int64_t core,
                                         int64_t word) const;
  /// Only the first `period` chips are simulated, and stand for the others. 0 is for all of them.
  void set_period(int64_t period) { period_ = period; }
  /// Of the chip's experts. A chip that stands for others has the busiest one's.
  [[nodiscard]] const Segments::Table& drawn_table(const Segments& segments, int64_t chip);
  /// One for each part of the experts.
  [[nodiscard]] const std::vector<Segments::Table>& drawn_tables(const Segments& segments);
  /// For a `read` whose detail is `unknown`. A table of blocks is drawn, and anything else is 0.
  int32_t draw(const Executable::Code& code, int64_t chip, int64_t core, int64_t word,
               int64_t address);
  /// Says what the figures of the main program rest on, for want of values.
  void qualify(Report& report) const;

 private:
  struct Table {
    int64_t address = 0;
    const Segments::Table* entries = nullptr;
  };

  const Executable& executable_;
  double routing_skew_;
  double routing_quantile_;
  int64_t period_ = 0;
  std::deque<std::pair<Segments, std::vector<Segments::Table>>> draws_;
  std::map<std::pair<int64_t, int64_t>, Table> tables_;  ///< that were drawn, by buffer and chip
  std::vector<simulator::Detail> details_;  ///< the set-up program's kernels, then the main one's
  std::vector<bool> needed_;
};

}  // namespace tilery::runtime
