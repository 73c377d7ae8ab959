#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "values/job.hpp"

namespace tilery::simulator {

/// All that passed between the timing model and the values in one launch, in order.
class Tape {
 public:
  /// Bytes that the timing model looked at: of a core's memories, or else of global memory.
  struct Look {
    const std::byte* local = nullptr;
    int core = 0;
    int64_t address = 0;
    std::vector<std::byte> bytes{};
  };
  using Event = std::variant<Job, Look>;

  /// One that would outgrow `max_bytes` is emptied, and takes no more.
  explicit Tape(size_t max_bytes) : max_bytes_(max_bytes) {}

  void append(Event event) {
    const auto* job = std::get_if<Job>(&event);
    if (!take_room(sizeof event + (job != nullptr ? job->program.size() * sizeof(arch::LaneStep)
                                                  : std::get<Look>(event).bytes.size()))) {
      return;
    }
    if (size_++ % kBlockEvents == 0) blocks_.emplace_back().reserve(kBlockEvents);
    blocks_.back().push_back(std::move(event));
  }
  /// For what is kept beside it. False if it is no longer whole.
  bool take_room(size_t bytes) {
    bytes_ += bytes;
    if (!is_whole()) {
      blocks_ = {};
      size_ = 0;
    }
    return is_whole();
  }

  [[nodiscard]] bool is_whole() const { return bytes_ <= max_bytes_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] const Event& operator[](size_t i) const {
    return blocks_[i / kBlockEvents][i % kBlockEvents];
  }
  /// A long tape is in no cache, and playing it otherwise waits for each event.
  void prefetch(size_t i) const {
    if (i >= size_) return;
    const auto* bytes = reinterpret_cast<const std::byte*>(&(*this)[i]);
    for (size_t at = 0; at < sizeof(Event); at += kHostLine) __builtin_prefetch(bytes + at);
  }

 private:
  static constexpr size_t kHostLine = 64;
  static constexpr size_t kBlockEvents = 32;

  size_t max_bytes_;
  size_t bytes_ = 0;
  size_t size_ = 0;
  std::vector<std::vector<Event>> blocks_;
};

}  // namespace tilery::simulator
