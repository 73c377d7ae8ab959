#include "kernel/event_queue.hpp"

#include <algorithm>
#include <bit>

namespace tilery::simulator {
namespace {

constexpr uint64_t kTurnsPerCycle = Kernel::kTicksPerCycle;
/// Past every watchdog, and so never reached.
constexpr Cycle kLastCycle = 2 * kLongestLaunch;
constexpr uint64_t kNoTurn = kLastCycle * kTurnsPerCycle;

}  // namespace

EventQueue::EventQueue(const sc_core::sc_module_name& name, Kernel& kernel, size_t members)
    : Process(name, kernel, 0),
      members_(std::bit_ceil(members)),
      turns_(2 * members_.size(), kNoTurn) {}

inline EventQueue::Turn EventQueue::turn(size_t number, Cycle cycle) {
  return static_cast<Turn>(std::min(cycle, kLastCycle)) * kTurnsPerCycle + number;
}

inline void EventQueue::set(size_t number, Turn turn) {
  Turn* const turns = turns_.data();
  for (size_t node = members_.size() + number; node > 1; node /= 2) {
    turns[node] = turn;
    turn = std::min(turn, Turn{turns[node ^ 1]});
  }
  turns[1] = turn;
}

void EventQueue::start(size_t number, Cycle cycle) {
  hasten(number, cycle);
  wake_at(cycle);
}

void EventQueue::hasten(size_t number, Cycle cycle) {
  set(number, std::min(turn(number, cycle), turns_[members_.size() + number]));
}

void EventQueue::cancel(size_t number) {
  set(number, kNoTurn);
  if (turns_[1] >= kNoTurn) cancel_wake();
}

void EventQueue::act(Cycle /*now*/) {
  constexpr int64_t kTurnCost = 100;
  kernel_.look_ahead();
  while (turns_[1] < kNoTurn) {
    const size_t number = turns_[1] % kTurnsPerCycle;
    const auto cycle = static_cast<Cycle>(turns_[1] / kTurnsPerCycle);
    if (!kernel_.run_ahead_to(cycle)) return wake_at(cycle);
    set(number, turn(number, members_[number]->act(cycle)));
    kernel_.spend(kTurnCost);
  }
}

}  // namespace tilery::simulator
