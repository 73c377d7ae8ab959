#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace tilery::simulator {

/// The ranges of the host's memory that the device may reach. An address is never used twice, and
/// ranges do not adjoin, so a stale or overlong one faults.
class HostMemory {
 public:
  uint64_t map(std::byte* data, uint64_t bytes);
  void unmap(uint64_t address) { ranges_.erase(address); }

  /// Null for a range mapped without data. Throws a `bad_host_address` fault unless all of the
  /// bytes lie in one range.
  [[nodiscard]] std::byte* find(uint64_t address, uint64_t bytes) const;
  void require(uint64_t address, uint64_t bytes) const { static_cast<void>(find(address, bytes)); }

 private:
  static constexpr uint64_t kPage = 4096;
  struct Range {
    std::byte* data;
    uint64_t bytes;
  };
  std::map<uint64_t, Range> ranges_;
  uint64_t next_ = kPage;
};

}  // namespace tilery::simulator
