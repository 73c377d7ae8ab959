// Bytes over time, in bounded memory. Times are nanoseconds.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "tilery/simulator/tracer.hpp"

namespace tilery::timeline {

struct Series {
  static constexpr int kWhole = -1;

  int chip = 0;
  /// Or one channel of DRAM, whose reads and writes both count as `dram_read`.
  int channel = kWhole;
  simulator::Tracer::Path path{};
  auto operator<=>(const Series&) const = default;
};

/// The bytes of each series in each interval from time 0. The interval doubles as need be to keep
/// all the series within `kMaxPoints`.
class Bandwidth {
 public:
  static constexpr double kMaxPoints = 100'000;

  /// Spreads the bytes evenly from `begin` to `end`.
  void add(Series series, double begin, double end, double bytes);
  /// Adds all of `later`'s, moved on by `offset`. Only its first `length` took any time.
  void append(const Bandwidth& later, double offset, double length);

  [[nodiscard]] const std::map<Series, std::vector<double>>& series() const { return series_; }
  [[nodiscard]] double interval() const { return interval_; }

 private:
  void widen();

  double interval_ = 64;
  double end_ = 0;
  std::map<Series, std::vector<double>> series_;
};

}  // namespace tilery::timeline
