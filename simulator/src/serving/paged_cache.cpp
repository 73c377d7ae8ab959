#include "serving/paged_cache.hpp"

#include <ranges>
#include <stdexcept>

namespace tilery::serving {

int32_t PagedCache::allocate() {
  if (free() == 0) throw std::logic_error("internal error: the cache has no free page");
  int32_t number = 0;
  if (!blank_.empty()) {
    number = blank_.back();
    blank_.pop_back();
  } else if (std::ssize(pages_) <= capacity_) {
    number = static_cast<int32_t>(pages_.size());
    pages_.emplace_back();
  } else {
    number = evictable_.front();
    evictable_.pop_front();
    by_key_.erase(pages_[number].key);
  }
  pages_[number] = {.holders = 1};
  ++held_;
  return number;
}

int32_t PagedCache::share(Key key) {
  const int32_t number = by_key_.at(key);
  if (Page& page = pages_[number]; page.holders++ == 0) {
    evictable_.erase(page.place);
    ++held_;
  }
  return number;
}

void PagedCache::publish(int32_t page, Key key) {
  if (pages_[page].has_key || !by_key_.emplace(key, page).second) return;
  pages_[page].has_key = true;
  pages_[page].key = key;
}

void PagedCache::release(std::span<const int32_t> pages) {
  for (const int32_t number : std::views::reverse(pages)) {
    Page& page = pages_[number];
    if (--page.holders > 0) continue;
    --held_;
    if (page.has_key) {
      page.place = evictable_.insert(evictable_.end(), number);
    } else {
      blank_.push_back(number);
    }
  }
}

}  // namespace tilery::serving
