#include "lower/memory_plan.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {
namespace {

using Home = Buffer::Home;

int64_t padded_bytes(const Buffer& buffer) {
  return arch::round_up(std::max<int64_t>(buffer.bytes, 1), Executable::kAlignment);
}

/// First fit.
class Arena {
 public:
  explicit Arena(int64_t capacity) : capacity_(capacity) {}

  std::optional<int64_t> take(int64_t bytes) {
    int64_t start = 0;
    for (const auto& [begin, end] : taken_) {
      if (begin - start >= bytes) break;
      start = end;
    }
    if (bytes > capacity_ - start) return std::nullopt;
    taken_[start] = start + bytes;
    peak_ = std::max(peak_, start + bytes);
    return start;
  }
  /// The start and the size of the largest gap.
  [[nodiscard]] std::pair<int64_t, int64_t> largest_gap() const {
    std::pair<int64_t, int64_t> largest;
    int64_t start = 0;
    const auto consider = [&](int64_t end) {
      if (end - start > largest.second) largest = {start, end - start};
    };
    for (const auto& [begin, end] : taken_) {
      consider(begin);
      start = end;
    }
    consider(capacity_);
    return largest;
  }
  void release(int64_t start) { taken_.erase(start); }
  [[nodiscard]] int64_t end() const { return taken_.empty() ? 0 : taken_.rbegin()->second; }
  [[nodiscard]] int64_t peak() const { return peak_; }

 private:
  int64_t capacity_;
  int64_t peak_ = 0;
  std::map<int64_t, int64_t> taken_;
};

std::vector<int> buffers_of(const Kernel& kernel, const std::vector<Buffer>& all) {
  std::vector<int> buffers = kernel.buffers();
  for (int& buffer : buffers) buffer = owner(all, buffer);
  std::ranges::sort(buffers);
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

int64_t place_program(Schedule& schedule, bool is_setup, int64_t shared_sram) {
  std::vector<std::pair<Kernel*, std::vector<int>>> touched;
  std::vector<int> uses_left(schedule.buffers.size());
  for (Kernel& kernel : schedule.kernels) {
    if (kernel.is_setup != is_setup) continue;
    std::vector<int>& buffers =
        touched.emplace_back(&kernel, buffers_of(kernel, schedule.buffers)).second;
    std::erase_if(buffers, [&](int id) { return schedule.buffers[id].home != Home::workspace; });
    for (const int id : buffers) ++uses_left[id];
  }
  Arena sram(shared_sram);
  Arena dram(std::numeric_limits<int64_t>::max());
  std::vector<bool> is_placed(schedule.buffers.size());
  for (const auto& [kernel, buffers] : touched) {
    for (const int id : buffers) {
      if (is_placed[id]) continue;
      is_placed[id] = true;
      Buffer& buffer = schedule.buffers[id];
      const std::optional<int64_t> place = sram.take(padded_bytes(buffer));
      buffer.home = place ? Home::shared_sram : Home::workspace;
      buffer.place = place ? *place : present(dram.take(padded_bytes(buffer)));
    }
    if (const auto [place, bytes] = sram.largest_gap(); !is_setup) {
      kernel->spare_sram = {bytes, false, Home::shared_sram, place};
    }
    kernel->workspace_end = dram.end();
    for (const int id : buffers) {
      const Buffer& buffer = schedule.buffers[id];
      if (--uses_left[id] == 0)
        (buffer.home == Home::shared_sram ? sram : dram).release(buffer.place);
    }
  }
  return dram.peak();
}

}  // namespace

int64_t place_intermediates(Schedule& schedule, const arch::ChipSpec& chip) {
  for (const Kernel& kernel : schedule.kernels) {
    if (kernel.is_setup) continue;
    for (const int id : buffers_of(kernel, schedule.buffers)) {
      Buffer& buffer = schedule.buffers[id];
      if (buffer.is_static && buffer.home == Home::workspace) buffer.home = Home::prepared;
    }
  }
  const int64_t bytes = std::max(place_program(schedule, true, chip.shared_sram.size),
                                 place_program(schedule, false, chip.shared_sram.size));
  for (int id = 0; id < std::ssize(schedule.buffers); ++id) {
    schedule.buffers[id].home = schedule.buffers[owner(schedule.buffers, id)].home;
  }
  return bytes;
}

int add_temporary(int64_t bytes, Kernel& kernel, std::vector<Buffer>& buffers) {
  Buffer& buffer = buffers.emplace_back(Buffer{.bytes = bytes});
  const int64_t room = padded_bytes(buffer);
  if (room <= kernel.spare_sram.bytes) {
    kernel.spare_sram.bytes -= room;
    buffer.home = Home::shared_sram;
    buffer.place = kernel.spare_sram.place + kernel.spare_sram.bytes;
  } else {
    buffer.place = kernel.workspace_end;
    kernel.workspace_end += room;
  }
  return static_cast<int>(buffers.size()) - 1;
}

int64_t place_prepared(std::vector<Buffer>& buffers) {
  int64_t bytes = 0;
  for (Buffer& buffer : buffers) {
    if (buffer.home != Home::prepared || buffer.alias) continue;
    buffer.place = bytes;
    bytes += padded_bytes(buffer);
  }
  return bytes;
}

}  // namespace tilery::compiler
