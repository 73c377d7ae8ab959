#include "shortcuts/copy_times.hpp"

#include <algorithm>

#include "memory/interleave.hpp"

namespace tilery::simulator {
namespace {

// The first run of an instruction finds its pipeline empty, and stands for no other.
constexpr int64_t kMinRuns = 2;
constexpr int kPartBits = 8;

/// Four to an octave.
int64_t size_class(int64_t bytes) {
  const int octave = log2_floor(bytes);
  return int64_t{4} * octave + (bytes << 2 >> octave & 3);
}

}  // namespace

void CopyTimes::begin(const Copy& copy, Cycle now) {
  int64_t key = copy.word;
  for (const int64_t part : {copy.hops, size_class(copy.bytes), size_class(copy.inside + 1)})
    key = key << kPartBits | part;
  Site& site = sites_[key];
  if (site.kernel != steady_.kernel()) site = {.kernel = steady_.kernel()};
  current_ = {&site, copy.bytes, now};
}

std::optional<CopyTimes::Pace> CopyTimes::replay() {
  const Site& site = *current_.site;
  if (site.runs < kMinRuns) return std::nullopt;
  current_.was_replayed = true;
  const Sums& sums = site.sums;
  return Pace{static_cast<double>(sums.issuing) / static_cast<double>(sums.bytes),
              sums.tail / sums.runs};
}

void CopyTimes::issue(Cycle at) {
  current_.issued = at;
  issued_.push_back(current_);
}

void CopyTimes::finish(Cycle at) {
  const Run run = issued_.front();
  issued_.pop_front();
  if (run.was_replayed) return;
  Site& site = *run.site;
  if (++site.runs == kMinRuns || site.regime != steady_.regime()) site.sums = {};
  site.regime = steady_.regime();
  ++site.sums.runs;
  site.sums.bytes += run.bytes;
  site.sums.issuing += run.issued - run.began;
  site.sums.tail += std::max<Cycle>(at - run.issued, 1);
}

}  // namespace tilery::simulator
