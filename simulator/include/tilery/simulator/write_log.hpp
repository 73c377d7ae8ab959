// Which bytes of global memory have been written, so that a host need not fetch the others.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace tilery::simulator {

/// It changes no cycle count. Use it from one thread at a time, and not while its chips run; a
/// region may be dropped on any thread, at any time.
class WriteLog {
 public:
  /// Counted from the start of a region.
  struct Stretch {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  class Region {
   public:
    Region(int64_t address, int64_t bytes);

    /// Addresses outside the region are ignored.
    void mark(int64_t begin, int64_t end);
    /// In order, and rounded out to blocks: all that was marked since the last call. Its cost
    /// follows the marks, not the region's size.
    std::vector<Stretch> take();

   private:
    static constexpr int64_t kBlockBytes = 256;

    int64_t address_;
    int64_t bytes_;
    std::vector<bool> is_marked_;
    std::vector<int64_t> marked_;
  };

  /// Logs the writes to these bytes while the result lives. The address names the chip, as the
  /// host's do. Live regions must not overlap.
  [[nodiscard]] std::shared_ptr<Region> follow(int64_t address, int64_t bytes);
  /// Those with any address from `begin` up to `end`.
  [[nodiscard]] std::vector<std::shared_ptr<Region>> regions(int64_t begin, int64_t end) const;

 private:
  struct Entry {
    int64_t begin = 0;
    std::weak_ptr<Region> region;
  };
  std::map<int64_t, Entry> by_end_;
};

}  // namespace tilery::simulator
