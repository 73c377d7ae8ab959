#include "lower/memory_plan.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "kernel/bracket.hpp"
#include "lower/announcements.hpp"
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
      start = std::max(start, end);
    }
    if (bytes > capacity_ - start) return std::nullopt;
    reserve(start, bytes);
    peak_ = std::max(peak_, start + bytes);
    return start;
  }
  void reserve(int64_t start, int64_t bytes) {
    int64_t& end = taken_[start];
    end = std::max(end, start + bytes);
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

/// A buffer of the workspace, from the first of a program's kernels that touches it to the last.
struct Life {
  int buffer = 0;
  int64_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  double traffic = 0;            ///< in bytes, over all iterations of loops
  std::optional<int64_t> place;  ///< in shared SRAM
};

/// In the order that they begin.
std::vector<Life> find_lives(const std::vector<Kernel*>& kernels, const std::vector<Buffer>& all) {
  std::vector<Life> lives;
  std::map<int, size_t> numbers;
  std::vector<double> repeats = {1};
  std::map<size_t, std::vector<int>> announced;
  for (size_t now = 0; now < kernels.size(); ++now) {
    if (const int early = kernels[now]->announced_before; early > 0)
      announced[now - early].push_back(owner(all, landing_buffer(*kernels[now])));
  }
  for (size_t now = 0; now < kernels.size(); ++now) {
    const Kernel& kernel = *kernels[now];
    std::vector<int> held = buffers_of(kernel, all);
    if (announced.contains(now)) std::ranges::copy(announced[now], std::back_inserter(held));
    for (const int id : held) {
      if (all[id].home != Home::workspace) continue;
      const auto [number, is_new] = numbers.try_emplace(id, lives.size());
      if (is_new) lives.push_back({id, padded_bytes(all[id]), now});
      lives[number->second].last = now;
    }
    if (!kernel.bracket) {
      for (const int id : kernel.buffers()) {
        if (const auto number = numbers.find(owner(all, id)); number != numbers.end())
          lives[number->second].traffic += repeats.back() * static_cast<double>(all[id].bytes);
      }
    } else if (kernel.bracket->side == Bracket::Side::opens) {
      repeats.push_back(repeats.back() * static_cast<double>(kernel.bracket->limit));
    } else {
      repeats.pop_back();
    }
  }
  return lives;
}

/// Gives each in turn the first gap that is free for all its life. Returns the traffic of the rest.
double fill_sram(std::vector<Life>& lives, size_t kernels, int64_t capacity) {
  // Those that have a place: by the period in which they begin, and by each later one that they
  // see.
  constexpr size_t kPeriod = 64;  // in kernels
  std::vector<std::vector<const Life*>> beginning(kernels / kPeriod + 1);
  std::vector<std::vector<const Life*>> lasting(beginning.size());
  double spilled = 0;
  for (Life& life : lives) {
    const size_t first = life.first / kPeriod;
    const size_t last = life.last / kPeriod;
    Arena sram(capacity);
    const auto avoid = [&](const std::vector<const Life*>& others) {
      for (const Life* other : others) {
        if (other->first <= life.last && life.first <= other->last)
          sram.reserve(present(other->place), other->bytes);
      }
    };
    avoid(lasting[first]);
    for (size_t period = first; period <= last; ++period) avoid(beginning[period]);
    life.place = sram.take(life.bytes);
    if (!life.place) {
      spilled += life.traffic;
      continue;
    }
    beginning[first].push_back(&life);
    for (size_t period = first + 1; period <= last; ++period) lasting[period].push_back(&life);
  }
  return spilled;
}

/// First come, first served packs best. But if not all fit, one that waits long for its reader may
/// keep out many that do not, so they are also tried in order of traffic for each kernel.
void choose_sram(std::vector<Life>& lives, size_t kernels, int64_t capacity) {
  const double spilled = fill_sram(lives, kernels, capacity);
  if (spilled == 0) return;
  std::vector<Life> by_worth = lives;
  std::ranges::stable_sort(by_worth, std::greater(), [](const Life& life) {
    return life.traffic / static_cast<double>(life.last - life.first + 1);
  });
  if (fill_sram(by_worth, kernels, capacity) >= spilled) return;
  std::ranges::sort(by_worth, {},
                    [](const Life& life) { return std::pair(life.first, life.buffer); });
  lives = std::move(by_worth);
}

int64_t place_program(Schedule& schedule, bool is_setup, int64_t shared_sram,
                      const arch::ChipSpec& chip) {
  std::vector<Kernel*> kernels;
  for (Kernel& kernel : schedule.kernels) {
    if (kernel.is_setup == is_setup) kernels.push_back(&kernel);
  }
  if (!is_setup) plan_announcements(kernels, schedule.buffers, chip);
  std::vector<Life> lives = find_lives(kernels, schedule.buffers);
  choose_sram(lives, kernels.size(), shared_sram);

  Arena sram(shared_sram);
  Arena dram(std::numeric_limits<int64_t>::max());
  std::vector<std::vector<int>> ending(kernels.size());
  auto life = lives.begin();
  for (size_t now = 0; now < kernels.size(); ++now) {
    for (; life != lives.end() && life->first == now; ++life) {
      Buffer& buffer = schedule.buffers[life->buffer];
      buffer.home = life->place ? Home::shared_sram : Home::workspace;
      buffer.place = life->place ? present(life->place) : present(dram.take(life->bytes));
      if (life->place) sram.reserve(buffer.place, life->bytes);
      ending[life->last].push_back(life->buffer);
    }
    if (const auto [place, bytes] = sram.largest_gap(); !is_setup) {
      kernels[now]->spare_sram = {bytes, false, Home::shared_sram, place};
    }
    kernels[now]->workspace_end = dram.end();
    for (const int id : ending[now]) {
      const Buffer& buffer = schedule.buffers[id];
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
  // Without DRAM the runtime allocates the shared SRAM, and the workspace is in it.
  const int64_t sram = chip.has_dram() ? chip.shared_sram.size : 0;
  const int64_t bytes = std::max(place_program(schedule, true, sram, chip),
                                 place_program(schedule, false, sram, chip));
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
    buffer.place = kernel.spare_sram.place;
    kernel.spare_sram.place += room;
  } else {
    buffer.place = kernel.workspace_end;
    kernel.workspace_end += room;
  }
  return static_cast<int>(buffers.size()) - 1;
}

int64_t place_prepared(std::vector<Buffer>& buffers, const std::function<bool(int)>& is_chosen,
                       int64_t start) {
  for (int id = 0; id < std::ssize(buffers); ++id) {
    Buffer& buffer = buffers[id];
    if (buffer.home != Home::prepared || buffer.alias || !is_chosen(id)) continue;
    buffer.place = start;
    start += padded_bytes(buffer);
  }
  return start;
}

}  // namespace tilery::compiler
