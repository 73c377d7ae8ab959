// The fast structures that every request passes through, against their plain definitions.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "kernel/calendar.hpp"
#include "memory/interleave.hpp"

namespace tilery::testing {
namespace {

TEST(Calendar, TakesTheFirstFreeSlotsWhetherIdleOrQueued) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (const int64_t longest : {1, 4, 16, 64, 200}) {
    simulator::Calendar calendar;
    std::set<int64_t> taken;
    int64_t now = 0;
    for (int i = 0; i < 2000; ++i) {
      const bool overloaded = i % 100 < 20;
      now += overloaded ? 0 : below(2 * longest + 2);
      const int64_t from = now + (below(3) == 0 ? below(150) : 0);
      int64_t slot = from;
      while (taken.contains(slot)) ++slot;
      if (i % 7 == 0) {
        ASSERT_EQ(calendar.first_free(from), slot);
      }
      const int64_t count = 1 + below(longest);
      for (int64_t left = count; left > 0; ++slot) left -= taken.insert(slot).second ? 1 : 0;
      ASSERT_EQ(calendar.book(from, count), slot) << "booking " << i << " of up to " << longest;
      ASSERT_EQ(calendar.end(), *taken.rbegin() + 1);
    }
  }
}

TEST(Interleave, RotatesEachLineByTheExclusiveOrOfItsDigits) {
  std::mt19937_64 random(2);
  for (const int64_t ways : {1, 2, 3, 4, 6, 16, 64, 100, 1024}) {
    int64_t base = 2;
    while (base < ways) base *= 2;
    for (const int64_t blocks : {int64_t{5}, int64_t{1} << 17, int64_t{1} << 34}) {
      const simulator::Interleave interleave(ways, blocks);
      for (int i = 0; i < 200; ++i) {
        const auto block = i == 0 ? blocks : static_cast<int64_t>(random() % blocks);
        int64_t rotation = 0;
        for (int64_t rest = block / ways; rest > 0; rest /= base) rotation ^= rest % base;
        const auto [way, line] = interleave.place(block);
        ASSERT_EQ(line, block / ways);
        ASSERT_EQ(way, (block + rotation) % ways) << block << " over " << ways;
      }
    }
  }
}

}  // namespace
}  // namespace tilery::testing
