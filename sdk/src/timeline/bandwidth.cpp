#include "timeline/bandwidth.hpp"

#include <algorithm>

namespace tilery::timeline {

void Bandwidth::add(Series series, double begin, double end, double bytes) {
  std::vector<double>& points = series_[series];
  end_ = std::max(end_, end);
  while (end_ * static_cast<double>(series_.size()) > kMaxPoints * interval_) widen();

  const auto last = static_cast<size_t>(end / interval_);
  if (points.size() <= last) points.resize(last + 1);
  for (auto at = static_cast<size_t>(begin / interval_); at < last; ++at) {
    const double boundary = static_cast<double>(at + 1) * interval_;
    const double part = bytes * ((boundary - begin) / (end - begin));
    points[at] += part;
    bytes -= part;
    begin = boundary;
  }
  points[last] += bytes;
}

void Bandwidth::append(const Bandwidth& later, double offset, double length) {
  // No finer than what it is made from.
  while (interval_ < later.interval_) widen();
  for (const auto& [series, points] : later.series_) {
    for (size_t at = 0; at < points.size(); ++at) {
      if (points[at] == 0) continue;
      const double begin = std::min(static_cast<double>(at) * later.interval_, length);
      add(series, offset + begin, offset + std::min(begin + later.interval_, length), points[at]);
    }
  }
}

void Bandwidth::widen() {
  interval_ *= 2;
  for (auto& [series, points] : series_) {
    std::vector<double> wider((points.size() + 1) / 2);
    for (size_t at = 0; at < points.size(); ++at) wider[at / 2] += points[at];
    points = std::move(wider);
  }
}

}  // namespace tilery::timeline
