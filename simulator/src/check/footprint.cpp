// Whether strided accesses meet is a bounded integer equation: is there a position along each
// dimension such that the two addresses come within a run of each other? It is solved from the
// longest stride down. Tiles of one tensor share strides, which leaves a choice or two at each
// step.
#include "check/footprint.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tilery::simulator {
namespace {

constexpr int64_t kLongestSpan = int64_t{1} << 56;

int64_t floor_div(int64_t value, int64_t step) { return value / step - (value % step < 0 ? 1 : 0); }

/// Looks for an integer `x` in each term's range that brings the sum of `stride * x` into a window.
class Search {
 public:
  void add(int64_t stride, int64_t least, int64_t most) {
    size_t at = 0;
    while (at < count_ && terms_[at].stride > stride) ++at;
    if (at == count_ || terms_[at].stride != stride) {
      for (size_t i = count_++; i > at; --i) terms_[i] = terms_[i - 1];
      terms_[at] = {.stride = stride};
    }
    terms_[at].least += least;
    terms_[at].most += most;
  }

  bool find(int64_t low, int64_t high) {
    for (size_t i = count_; i-- > 1;) {
      terms_[i - 1].rest_least = terms_[i].rest_least + terms_[i].stride * terms_[i].least;
      terms_[i - 1].rest_most = terms_[i].rest_most + terms_[i].stride * terms_[i].most;
    }
    return descend(0, low, high);
  }

  /// Strides contrived to make the search exponential exhaust it instead.
  [[nodiscard]] bool gave_up() const { return steps_ > kMaxSteps; }

  /// After a find, the sum of the terms whose `x` has this sign.
  [[nodiscard]] int64_t sum(int sign) const {
    int64_t total = 0;
    for (size_t i = 0; i < count_; ++i) {
      if (terms_[i].chosen * sign > 0) total += terms_[i].stride * terms_[i].chosen;
    }
    return total;
  }

 private:
  static constexpr int64_t kMaxSteps = 1 << 18;
  static constexpr int64_t kManyChoices = 4;

  struct Term {
    int64_t stride = 0;
    int64_t least = 0;
    int64_t most = 0;
    int64_t rest_least = 0;  ///< of the sum of the later terms
    int64_t rest_most = 0;
    int64_t chosen = 0;
  };

  /// The remaining terms sum to a multiple of their strides' common divisor.
  [[nodiscard]] bool window_holds_multiple(size_t level, int64_t low, int64_t high) const {
    int64_t divisor = terms_[level].stride;
    for (size_t i = level + 1; i < count_; ++i) divisor = std::gcd(divisor, terms_[i].stride);
    return floor_div(high, divisor) * divisor >= low;
  }

  bool descend(size_t level, int64_t low, int64_t high) {
    if (level == count_) return low <= 0 && high >= 0;
    Term& term = terms_[level];
    const int64_t first = std::max(term.least, -floor_div(term.rest_most - low, term.stride));
    const int64_t last = std::min(term.most, floor_div(high - term.rest_least, term.stride));
    if (last - first >= kManyChoices && !window_holds_multiple(level, low, high)) return false;
    for (int64_t x = first; x <= last && ++steps_ <= kMaxSteps; ++x) {
      term.chosen = x;
      if (descend(level + 1, low - x * term.stride, high - x * term.stride)) return true;
    }
    return false;
  }

  std::array<Term, 14> terms_;
  size_t count_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

Footprint& Footprint::repeat(int64_t count, int64_t stride) {
  if (count <= 0 || empty()) return *this = {};
  if (count == 1 || stride == 0) return *this;
  const int64_t step = std::abs(stride);
  int64_t span = 0;
  if (__builtin_mul_overflow(count - 1, step, &span) || span > kLongestSpan) span = kLongestSpan;
  if (stride < 0) {
    begin_ -= span;
  } else {
    end_ += span;
  }
  if (step <= run_) {
    run_ += span;
  } else {
    dimensions_.at(rank_++) = {step, count};
  }
  return *this;
}

Footprint& Footprint::shift(int64_t bytes) {
  if (empty()) return *this;
  begin_ += bytes;
  end_ += bytes;
  return *this;
}

std::optional<int64_t> Footprint::search_overlap(const Footprint& other) const {
  if (empty() || other.empty()) return {};
  Search search;
  for (size_t d = 0; d < rank_; ++d) search.add(dimensions_[d].stride, 0, dimensions_[d].count - 1);
  for (size_t d = 0; d < other.rank_; ++d) {
    search.add(other.dimensions_[d].stride, 1 - other.dimensions_[d].count, 0);
  }
  const int64_t distance = other.begin_ - begin_;
  if (!search.find(distance - run_ + 1, distance + other.run_ - 1)) return {};
  return std::max(begin_ + search.sum(1), other.begin_ - search.sum(-1));
}

bool overlaps_itself(int64_t bytes, std::span<const Footprint::Dimension> dimensions) {
  // Two different runs differ first along some dimension, where the difference is taken as
  // positive.
  for (size_t first = 0; first < dimensions.size(); ++first) {
    const auto [stride, count] = dimensions[first];
    if (count <= 1) continue;
    if (stride < bytes) return true;
    Search search;
    search.add(stride, 1, count - 1);
    for (const auto& later : dimensions.subspan(first + 1)) {
      if (later.count > 1 && later.stride > 0) {
        search.add(later.stride, 1 - later.count, later.count - 1);
      }
    }
    if (search.find(1 - bytes, bytes - 1) || search.gave_up()) return true;
  }
  return false;
}

}  // namespace tilery::simulator
