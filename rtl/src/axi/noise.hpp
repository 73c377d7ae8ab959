#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/split_mix.hpp"
#include "kernel/cycle.hpp"

namespace tilery::rtl {

/// All that is arbitrary on a bus, from a seed. With a seed of 0 there is garbage but no stall.
class Noise {
 public:
  Noise(uint64_t seed, int stream)
      : stalls_(seed != 0), seed_(simulator::split_mix(seed, 0) + static_cast<uint64_t>(stream)) {}

  [[nodiscard]] bool stalls() const { return stalls_; }

  uint64_t next() { return simulator::split_mix(seed_, draws_++); }

  void scramble(std::span<std::byte> bytes) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(next());
  }

  /// A channel's ready in the next cycle. Smooth spells alternate with nearly blocked ones.
  bool ready() {
    if (!stalls_) return true;
    if (next() % 64 == 0) eighths_ = 1 + next() % 8;
    return next() % 8 < eighths_;
  }

  /// How late an answer is: mostly little, but now and then enough for many others to pass it.
  simulator::Cycle delay() {
    if (!stalls_) return 0;
    return static_cast<simulator::Cycle>(next() % (next() % 8 == 0 ? 200 : 8));
  }

  /// Cycles left empty between two beats, for another burst's to fill.
  simulator::Cycle gap() {
    return stalls_ && next() % 4 == 0 ? static_cast<simulator::Cycle>(1 + next() % 3) : 0;
  }

 private:
  bool stalls_;
  uint64_t seed_;
  uint64_t draws_ = 0;
  uint64_t eighths_ = 4;
};

}  // namespace tilery::rtl
