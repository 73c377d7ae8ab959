// Which parts of the user's memory may have been written, without reading it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tilery::runtime {

/// Linux 6.7 and later note the first write to each page, by any thread or by the kernel itself,
/// through userfaultfd's asynchronous write protection. Whatever they do not vouch for counts as
/// written: shared and file-backed pages, which others can change, the partial pages at either end,
/// and everything on a host that lacks or forbids userfaultfd.
///
/// Watches may overlap, and outlive their memory. Each is for one thread at a time.
class WriteWatch {
 public:
  struct Stretch {
    size_t offset = 0;
    size_t bytes = 0;
  };

  explicit WriteWatch(std::span<const std::byte> bytes);
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  /// Whether this host vouches for any page.
  static bool is_supported();

  [[nodiscard]] bool is_of(std::span<const std::byte> bytes) const;
  /// In order and apart: all that may have been written since the last call. The first gives all.
  std::vector<Stretch> take();
  /// Has the next `take` include these bytes, written or not.
  void include(Stretch stretch);

 private:
  class Pages;

  [[nodiscard]] bool meets(uintptr_t begin, uintptr_t end) const {
    return begin < end_page_ && first_page_ < end;
  }
  void add(Stretch stretch);

  uintptr_t address_;
  size_t bytes_;
  uintptr_t first_page_;  ///< from here to `end_page_` are its whole pages
  uintptr_t end_page_;
  Pages* pages_ = nullptr;        ///< null if it gives all its bytes every time
  std::vector<Stretch> written_;  ///< guarded by the mutex of `pages_`
};

}  // namespace tilery::runtime
