#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>

#include "kernel/cycle.hpp"
#include "shortcuts/steady_state.hpp"

namespace tilery::simulator {

/// Each instruction replays the mean of its times since the chips last met new code.
class CopyTimes {
 public:
  /// Two take the same time if they have the same word and hops, and about the same sizes.
  struct Copy {
    int64_t word;
    int64_t hops;  ///< to another chip
    int64_t bytes;
    int64_t inside;  ///< those that are no fill
  };
  struct Pace {
    double cycles_per_byte;  ///< until the last request is issued
    Cycle tail;              ///< from then until the copy finishes
  };

  explicit CopyTimes(const SteadyState& steady) : steady_(steady) {}

  void begin(const Copy& copy, Cycle now);
  /// For the latest, which is then no measurement. Nothing if it has been measured too seldom.
  std::optional<Pace> replay();
  /// Its last request has been issued, or would have been.
  void issue(Cycle at);
  /// Of the oldest that has been issued.
  void finish(Cycle at);

 private:
  struct Sums {
    int64_t runs = 0;
    int64_t bytes = 0;
    Cycle issuing = 0;
    Cycle tail = 0;
  };
  /// The copies that take the same time.
  struct Site {
    int64_t kernel = -1;
    int64_t regime = -1;
    int64_t runs = 0;  ///< that were measured in this kernel
    Sums sums{};
  };
  struct Run {
    Site* site = nullptr;
    int64_t bytes = 0;
    Cycle began = 0;
    Cycle issued = 0;
    bool was_replayed = false;
  };

  const SteadyState& steady_;
  std::unordered_map<int64_t, Site> sites_;
  Run current_;
  std::deque<Run> issued_;
};

}  // namespace tilery::simulator
