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
  for (Semaphore& each : own_) {
    each.count = 0;
    each.gifts.clear();
  }
  linked_.clear();
  raised_ = 0;
}

void Semaphores::give(const Signal& signal) {
  if (signal.amount == 0) return;
  for_each_bit(signal.mask, [&](int number) {
    Semaphore& semaphore = find(number, signal.link);
    semaphore.count += signal.amount;
    if (semaphore.count > arch::kSemaphoreMax) {
      throw Fault{arch::FaultCode::semaphore_overflow, number, signal.site};
    }
    semaphore.gifts.push_back({signal.amount, signal.history});
  });
  raised_ |= signal.mask;
}

inline int64_t Semaphores::count(int number, int64_t link) const {
  if (link == kNoLink) return own_[number].count;
  const auto found = linked_.find({link, number});
  return found == linked_.end() ? 0 : found->second.count;
}

uint32_t Semaphores::lacking(uint32_t mask, int64_t amount, int64_t link) const {
  uint32_t lacks = 0;
  for_each_bit(mask, [&](int number) {
    if (count(number, link) < amount) lacks |= uint32_t{1} << number;
  });
  return lacks;
}

void Semaphores::take(uint32_t mask, int64_t amount, RaceChecker& taker, int64_t link) {
  for_each_bit(mask, [&](int number) {
    Semaphore& semaphore = find(number, link);
    semaphore.count -= amount;
    for (int64_t owed = amount; owed > 0;) {
      Gift& oldest = semaphore.gifts.front();
      taker.acquire(oldest.history);
      const int64_t taken = std::min(owed, oldest.amount);
      owed -= taken;
      oldest.amount -= taken;
      if (oldest.amount == 0) semaphore.gifts.pop_front();
    }
    if (link != kNoLink && semaphore.count == 0) linked_.erase({link, number});
  });
}

}  // namespace tilery::simulator
