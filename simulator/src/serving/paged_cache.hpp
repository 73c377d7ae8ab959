// The pages of one rank's KV cache.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

namespace tilery::serving {

/// Requests share a page that has a key. Once none holds it, it stays until its room is needed,
/// and the least recently used goes first.
class PagedCache {
 public:
  using Key = uint64_t;

  explicit PagedCache(int64_t pages) : capacity_(pages) {}

  [[nodiscard]] int64_t held() const { return held_; }
  [[nodiscard]] int64_t free() const { return capacity_ - held_; }
  [[nodiscard]] bool has(Key key) const { return by_key_.contains(key); }

  /// One must be free.
  int32_t allocate();
  /// The page must be there.
  int32_t share(Key key);
  /// For a page that is full. It does nothing if the page has a key, or the key a page.
  void publish(int32_t page, Key key);
  /// The last of them will be evicted first, as a prefix is of no use without its start.
  void release(std::span<const int32_t> pages);

 private:
  struct Page {
    int32_t holders = 0;
    bool has_key = false;
    Key key = 0;
    std::list<int32_t>::iterator place{};  ///< in `evictable_`
  };

  int64_t capacity_;
  int64_t held_ = 0;
  std::vector<Page> pages_{1};  ///< those that were ever used, after page 0
  std::vector<int32_t> blank_;
  std::list<int32_t> evictable_;
  std::unordered_map<Key, int32_t> by_key_;
};

}  // namespace tilery::serving
