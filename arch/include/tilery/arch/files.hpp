#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace tilery::arch {

/// The whole of a regular file. Throws `Error`, with `what` ("chip file") and the system's reason.
/// One of more than `max_bytes` is refused unread.
std::string read_file(const std::string& path, std::string_view what,
                      uint64_t max_bytes = UINT64_MAX);

/// A file that is written beside `path` and then renamed, so that a failure leaves the old file
/// whole. A link is followed, and permissions are kept. A device or a pipe is written through.
class Draft {
 public:
  explicit Draft(const std::string& path);
  /// Removes the draft, unless it was published.
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// Where to write. Nothing is there yet.
  [[nodiscard]] const std::string& path() const { return draft_; }
  [[nodiscard]] std::error_code publish() const;

 private:
  std::string target_;  // empty if it is written through
  std::string draft_;
};

/// Throws `Error` if `write_file` could not begin, so that long work need not be done first.
void check_writable(const std::string& path, std::string_view what);
/// By way of a `Draft`.
void write_file(const std::string& path, std::string_view bytes, std::string_view what);

}  // namespace tilery::arch
