#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace tilery::simulator {

/// Which time slots of one resource are taken. A request books its whole path when it is issued, so
/// bookings arrive out of time order, and one must be able to use the gaps that others left.
class Calendar {
 public:
  void clear() {
    if (end_ > 0) *this = {};
  }
  /// One past the last slot taken.
  [[nodiscard]] int64_t end() const { return end_; }

  [[nodiscard]] int64_t first_free(int64_t from) {
    if (marked_ != end_) mark_queue();
    for (from = past_solid(from); from < end_; from = next_page(from)) {
      const Page& page = pages_[index(from)];
      if (page.number < number(from)) return from;
      if (const uint64_t free = free_from(page, from)) return from + std::countr_zero(free);
    }
    return from;
  }

  /// Takes the first `count` free slots from `from` on, and returns one past the last. `count` > 0.
  [[gnu::always_inline]] int64_t book(int64_t from, int64_t count) {
    if (from > end_) {
      if (marked_ != end_) mark_queue();
      marked_ = solid_begin_ = from;
      return solid_end_ = end_ = from + count;
    }
    int64_t slot = from;
    if (from < solid_begin_ || from > solid_end_) {
      solid_begin_ = from;
    } else if (solid_end_ == end_) {
      return solid_end_ = end_ += count;
    } else {
      slot = solid_end_;
    }
    if (marked_ != end_) mark_queue();
    // Most other bookings fit the first gap in their page, and finding it takes no branch.
    Page& page = pages_[index(slot)];
    const uint64_t taken = taken_in(page, slot);
    const uint64_t free = ~taken >> offset(slot);
    const int skipped = std::countr_zero(free | uint64_t{1} << (kPageSlots - 1));
    const uint64_t wanted = ((uint64_t{1} << offset(count)) - 1) << skipped;
    if (count < kPageSlots - skipped && (wanted & ~free) == 0 && page.number <= number(slot))
        [[likely]] {
      page = {number(slot), taken | wanted << offset(slot)};
      slot += skipped + count;
    } else {
      slot = fill_gaps(slot, count);
    }
    solid_end_ = slot;
    marked_ = end_ = std::max(end_, slot);
    return slot;
  }

 private:
  static constexpr int kPageBits = 6;
  static constexpr int64_t kPageSlots = 1 << kPageBits;
  static constexpr size_t kPages = 256;
  struct Page {
    int64_t number = 0;
    uint64_t taken = 0;
  };

  static int64_t number(int64_t slot) { return slot >> kPageBits; }
  static size_t index(int64_t slot) { return static_cast<size_t>(number(slot)) % kPages; }
  static uint64_t bits(int64_t first, int64_t count) {
    return ~uint64_t{0} >> (kPageSlots - count) << first;
  }
  static int64_t offset(int64_t slot) { return slot & (kPageSlots - 1); }
  static int64_t next_page(int64_t slot) { return (slot | (kPageSlots - 1)) + 1; }
  /// A page that a later one has replaced counts as full: only a long queue books that far ahead.
  static uint64_t free_from(const Page& page, int64_t slot) {
    return page.number > number(slot) ? 0 : ~page.taken >> offset(slot);
  }
  [[nodiscard]] int64_t past_solid(int64_t slot) const {
    return std::max(slot, slot >= solid_begin_ ? solid_end_ : 0);
  }
  /// Leaves out, without a branch, what an earlier page left in this one's place.
  static uint64_t taken_in(const Page& page, int64_t slot) {
    return page.taken & ~static_cast<uint64_t>((page.number - number(slot)) >> 63);
  }
  Page& page_for(int64_t slot) {
    Page& page = pages_[index(slot)];
    if (page.number < number(slot)) page = {number(slot), 0};
    return page;
  }
  [[gnu::always_inline]] void mark_queue() {
    const int64_t count = end_ - marked_;
    if (offset(marked_) + count > kPageSlots) return mark_long_queue();
    Page& page = pages_[index(marked_)];
    page = {number(marked_), taken_in(page, marked_) | bits(offset(marked_), count)};
    marked_ = end_;
  }
  [[gnu::noinline]] void mark_long_queue() {
    for (; marked_ < end_; marked_ = std::min(next_page(marked_), end_)) {
      const int64_t count = std::min(next_page(marked_), end_) - marked_;
      page_for(marked_).taken |= bits(offset(marked_), count);
    }
  }
  [[gnu::noinline]] int64_t fill_gaps(int64_t slot, int64_t count) {
    while (count > 0) {
      Page& page = page_for(slot);
      const uint64_t free = free_from(page, slot);
      if (free == 0) {
        slot = next_page(slot);
        continue;
      }
      const int skipped = std::countr_zero(free);
      const int64_t taken = std::min<int64_t>(std::countr_one(free >> skipped), count);
      page.taken |= bits(offset(slot) + skipped, taken);
      slot += skipped + taken;
      count -= taken;
    }
    return slot;
  }

  // A stretch known to be full, so that joining a queue does not walk its length.
  int64_t solid_begin_ = 0;
  int64_t solid_end_ = 0;
  int64_t end_ = 0;
  /// Slots from here to `end_` are taken by a queue, and are marked in the pages only when needed.
  int64_t marked_ = 0;
  std::array<Page, kPages> pages_{};
};

/// A port or a bank that does one thing a cycle, with its counters.
class Resource {
 public:
  void clear() {
    calendar_.clear();
    busy_ = held_ = 0;
  }
  /// Returns when `cycles` of work that arrives at `from` is done.
  [[gnu::always_inline]] int64_t use(int64_t from, int64_t cycles) {
    const int64_t done = calendar_.book(from, cycles);
    busy_ += cycles;
    held_ += done - from;
    return done;
  }
  /// A cycle of work that goes first. What it displaces takes the next free cycle.
  void preempt(int64_t at) {
    ++busy_;
    held_ += calendar_.book(at, 1) > at + 1 ? 2 : 1;
  }
  [[nodiscard]] int64_t first_free(int64_t from) { return calendar_.first_free(from); }
  [[nodiscard]] int64_t busy() const { return busy_; }
  [[nodiscard]] int64_t stall() const { return held_ - busy_; }

 private:
  int64_t busy_ = 0;
  int64_t held_ = 0;  ///< cycles from arrival to done
  Calendar calendar_;
};

}  // namespace tilery::simulator
