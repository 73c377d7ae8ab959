#include "values/launch_memo.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "tilery/arch/invariant.hpp"

namespace tilery::simulator {
namespace {

constexpr size_t kMaxLaunches = 64;
/// Of all the tapes that are kept. One more, of up to this size, may be in the making.
constexpr size_t kMaxTapeBytes = size_t{128} << 20;
/// A launch that keeps differing, as a decode step does, is recorded ever more seldom, down to
/// this.
constexpr int64_t kMaxRecordingInterval = 64;

}  // namespace

bool LaunchMemo::begin(const arch::Command& command, uint64_t watchdog,
                       const arch::Counters& counters) {
  values_.finish();  // no job may outlive its tape
  const auto& [first, second, third] = command.arguments;
  const Key key = {command.device, command.bytes, command.flags, first, second, third, watchdog};
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) {
    entries_.push_front({.key = key});
    if (entries_.size() > kMaxLaunches) entries_.pop_back();
  } else {
    entries_.splice(entries_.begin(), entries_, found);
  }
  start_ = counters;
  events_ = marks_ = 0;
  if (entries_.front().timed) return true;
  on_miss();
  return false;
}

const LaunchMemo::Timed& LaunchMemo::played() const { return present(entries_.front().timed); }

LaunchMemo::Played LaunchMemo::play(Pacer& pacer) {
  constexpr int64_t kStepCost = 200'000;
  constexpr int64_t kEventCost = 100;
  constexpr size_t kEventsAhead = 8;
  const Timed& timed = played();
  int64_t cost = 0;
  for (; events_ < timed.tape.size() && cost < kStepCost; ++events_) {
    timed.tape.prefetch(events_ + kEventsAhead);
    const Tape::Event& event = timed.tape[events_];
    if (!values_.play(event)) {
      values_.skip(&timed.tape, events_);
      on_miss();
      return Played::differently;
    }
    const auto* job = std::get_if<Job>(&event);
    cost += kEventCost + (job != nullptr ? job->cost : 0);
  }
  pacer.spend(cost);
  while (marks_ < timed.marks.size() && timed.marks[marks_].events <= events_) ++marks_;
  if (events_ < timed.tape.size()) return Played::partly;
  entries_.front().misses = 0;
  return Played::wholly;
}

int64_t LaunchMemo::last_mark() const {
  return marks_ == 0 ? 0 : played().marks[marks_ - 1].slot + 1;
}

void LaunchMemo::on_miss() {
  Entry& entry = entries_.front();
  const bool is_due = std::has_single_bit(static_cast<uint64_t>(++entry.misses));
  if (entry.misses % kMaxRecordingInterval != 0 && (!is_due || entry.is_too_long)) return;
  values_.record(&recording_.emplace(Timed{Tape(kMaxTapeBytes)}).tape);
}

void LaunchMemo::on_mark(int64_t slot, const arch::Counters& counters) {
  if (!recording_ || !recording_->tape.take_room(sizeof(Mark))) return;
  recording_->marks.push_back({slot, counters - start_, recording_->tape.size()});
}

void LaunchMemo::on_completion(const arch::Counters& counters) {
  if (!recording_) return;
  recording_->counters = counters - start_;
  std::optional<Timed> timed = std::move(recording_);
  end();
  entries_.front().is_too_long = !timed->tape.is_whole();
  if (entries_.front().is_too_long) return;
  values_.finish();  // no job may outlive its tape
  entries_.front().timed = std::move(timed);
  size_t bytes = 0;
  for (Entry& entry : entries_) {
    bytes += entry.timed ? entry.timed->tape.bytes() : 0;
    if (bytes > kMaxTapeBytes) entry.timed.reset();
  }
}

void LaunchMemo::end() {
  values_.record(nullptr);
  values_.skip(nullptr, 0);
  recording_.reset();
}

}  // namespace tilery::simulator
