// What a `CostSettings` holds.
#pragma once

#include <optional>
#include <string>

#include "tilery/cost.hpp"
#include "tilery/simulator/cost.hpp"

namespace tilery {

struct CostSettings::State {
  cost::Assumptions assumptions = cost::Assumptions::built_in();
  bool enabled = true;
  std::optional<double> samples;
  std::optional<double> baseline_seconds;
  std::optional<double> baseline_usd_per_hour;
  std::string problem;  ///< why nothing can be priced; empty if all is well

  /// The keys that are no assumptions, as `parse` takes them.
  [[nodiscard]] Text options() const;
};

}  // namespace tilery
