#include "core/semaphores.hpp"

#include <algorithm>
#include <bit>

namespace tilery::simulator {
namespace {

template <class Visit>
void for_each_bit(uint32_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

}  // namespace

void Semaphores::clear() {
  counts_ = {};
  for (auto& gifts : gifts_) gifts.clear();
  raised_ = 0;
}

void Semaphores::give(const Signal& signal) {
  if (signal.amount == 0) return;
  for_each_bit(signal.mask, [&](int number) {
    counts_[number] += signal.amount;
    if (counts_[number] > arch::kSemaphoreMax) {
      throw Fault{arch::FaultCode::semaphore_overflow, number, signal.site};
    }
    gifts_[number].push_back({signal.amount, signal.history});
  });
  raised_ |= signal.mask;
}

uint32_t Semaphores::lacking(uint32_t mask, int64_t amount) const {
  uint32_t lacks = 0;
  for_each_bit(mask, [&](int number) {
    if (counts_[number] < amount) lacks |= uint32_t{1} << number;
  });
  return lacks;
}

void Semaphores::take(uint32_t mask, int64_t amount, RaceChecker& taker) {
  for_each_bit(mask, [&](int number) {
    counts_[number] -= amount;
    for (int64_t owed = amount; owed > 0;) {
      Gift& oldest = gifts_[number].front();
      taker.acquire(oldest.history);
      const int64_t taken = std::min(owed, oldest.amount);
      owed -= taken;
      oldest.amount -= taken;
      if (oldest.amount == 0) gifts_[number].pop_front();
    }
  });
}

}  // namespace tilery::simulator
