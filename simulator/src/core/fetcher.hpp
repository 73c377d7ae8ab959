#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "kernel/cycle.hpp"
#include "memory/global_memory.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/encoding.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// The instruction buffer: a ring that is filled in order from global memory, as far ahead as there
/// is room. Words are named by their offset in the core's code.
class Fetcher {
 public:
  Fetcher(const arch::ChipSpec& chip, GlobalMemory& memory, arch::CodeRange code, Cycle start);

  [[nodiscard]] int64_t capacity() const { return std::ssize(ring_); }
  [[nodiscard]] int64_t code_words() const { return code_words_; }

  /// When `advance` has a request to make, which may be in the past; or `kNever`.
  [[nodiscard]] Cycle due() const {
    return next_request_words() == 0 ? kNever : std::max(next_issue_, in_flight_[slot_]);
  }
  void advance(Cycle now);

  /// Words before this one are no longer needed.
  void release(int64_t word) { oldest_ = word; }
  /// Words from this one on are not fetched. None of them may have been requested.
  void stop_at(int64_t word) { stop_ = word; }
  /// Empties the buffer, and goes on from `word` once the requests in flight are back.
  void restart(int64_t word, Cycle now);
  /// When all words before `end` can be decoded; `kNever` if they are yet to be requested.
  Cycle demand(int64_t end) {
    demanded_ = end;
    return end <= requested_ ? ring_[place(end - 1)].arrival : kNever;
  }
  [[nodiscard]] arch::Word operator[](int64_t word) const { return ring_[place(word)].word; }

 private:
  static constexpr size_t kRequestsInFlight = 4;
  struct Entry {
    arch::Word word;
    Cycle arrival;
  };

  [[nodiscard]] size_t place(int64_t word) const { return word & (capacity() - 1); }
  /// A request is cut short only for words that the sequencer is waiting for.
  [[nodiscard]] int64_t next_request_words() const {
    const int64_t line = std::ssize(request_);
    const int64_t words = std::min(line - ((address_ / arch::kWordBytes + requested_) & (line - 1)),
                                   stop_ - requested_);
    const int64_t room = oldest_ + capacity() - requested_;
    if (words <= room) return words;
    return demanded_ > requested_ ? room : 0;
  }

  GlobalMemory& memory_;
  int64_t address_;
  int64_t code_words_;
  std::vector<Entry> ring_;
  std::vector<arch::Word> request_;

  int64_t stop_ = code_words_;
  int64_t oldest_ = 0;
  int64_t requested_ = 0;
  int64_t demanded_ = 0;
  Cycle next_issue_;
  Cycle last_arrival_ = 0;
  std::array<Cycle, kRequestsInFlight> in_flight_{};
  size_t slot_ = 0;
};

}  // namespace tilery::simulator
